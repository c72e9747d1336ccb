"""Tests that need four devices. `test_devices.py` runs them in a process that has."""

import jax
import numpy as np
import pytest

import casejax
from casejax.training.feed import feed
from casejax.training.mesh import make_mesh, replicated
from casejax.training.stages import FINETUNE
from casejax.training.step import init_state, make_steps
from tests.reference import shaken
from tests.toy import LIBRARIES, settings_for, untrained_model

TEXTS, TAGS = [f"{'a ' * n}framework written in ___ ." for n in range(8)], list(LIBRARIES)[:8]


@pytest.fixture(scope="module")
def setup(toy):
    assert jax.device_count() == 4
    model, curriculum = untrained_model(settings_for(toy, "case-gated"))
    model.params = shaken(model.params, scale=0.1)
    return model, curriculum, casejax.predict(model.params, model.tables, model.encode(TEXTS, TAGS))


def test_one_and_four_devices_take_the_same_step_dropout_included(setup):
    model, curriculum, _ = setup
    results = []
    for devices in 1, 4:
        mesh, (batches, config) = make_mesh(jax.devices()[:devices]), curriculum.set_up(FINETUNE, model.index, devices)
        assert config.dropout_rate
        chunk, sentences = next(feed(batches, mesh))
        state = replicated(jax.tree.map(np.array, init_state(model.params, config)), mesh)
        state, loss = make_steps(batches, config, mesh)(state, replicated(model.tables, mesh), chunk, sentences[:1])
        # Adam's moments hold the gradient, whose rounding the first update would magnify to its sign.
        results.append((loss, state.optimizer, state.params.words, state.adagrad_sums))
    jax.tree.map(lambda one, four: np.testing.assert_allclose(one, four, rtol=1e-3, atol=1e-5), *results)


@pytest.mark.parametrize("axis_type", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_predict_under_a_callers_mesh(setup, axis_type):
    model, _, expected = setup
    with jax.set_mesh(jax.make_mesh((4,), ("questions",), axis_types=(axis_type,))):
        batch = jax.device_put(model.encode(TEXTS, TAGS), jax.P("questions"))
        found = jax.jit(casejax.predict)(model.params, model.tables, batch)
    assert found.addressable_shards[0].data.shape[0] == 2
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_bulk_prediction_on_all_devices(setup, monkeypatch):
    monkeypatch.setattr("casejax.model.backends.top_k._BLOCK", 1)  # so that the toy's few answers take the path of many
    model, _, expected = setup
    found = [answers[0].probability for answers in model.fill_many(TEXTS[:7], TAGS[:7], top_k=1)]
    np.testing.assert_allclose(found, np.exp(expected[:7].max(1)), rtol=1e-3)
