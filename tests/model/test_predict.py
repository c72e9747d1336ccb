"""`predict` is ordinary JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import casejax
from tests.reference import doubles, shaken
from tests.toy import settings_for

TEXTS, TAGS = ["libba is written in ___ that keeps rows", "it keeps rows in ___", "___"], ["libba", "libca", None]


def test_derivatives_in_both_modes_and_of_second_order_match_differences_in_float64(gated, monkeypatch):
    monkeypatch.setattr("casejax.model.backends.sparse_rows._BLOCK", 2)
    batch = gated.encode(TEXTS, TAGS)
    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
        params = doubles(gated.params)
        direction = doubles(shaken(jax.tree.map(np.zeros_like, params), scale=0.05))

        def along(t):
            moved = optax.tree.add_scale(params, t, direction)
            return casejax.predict(moved, gated.tables, batch)[:, 0].sum()

        value_and_slope = jax.jit(lambda t: jax.jvp(along, (t,), (1.0,)))
        (below, slope_below), (_, slope), (above, slope_above) = map(value_and_slope, (-1e-5, 0.0, 1e-5))
        assert above.dtype == jnp.float64
        hessian_vector_product = jax.jit(jax.jacfwd(jax.grad(along)))(0.0)
        reverse_slope, grad_of_grad = jax.jit(jax.value_and_grad(jax.grad(along)))(0.0)
        np.testing.assert_allclose([slope, reverse_slope], (above - below) / 2e-5, rtol=1e-6)
        curvature = (slope_above - slope_below) / 2e-5
        np.testing.assert_allclose([hessian_vector_product, grad_of_grad], curvature, rtol=1e-5)


def test_with_x64_enabled_training_and_gradients_work_in_float32(toy):
    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
        settings = settings_for(toy, "case-gated", epochs=0, finetune_epochs=2)
        model = casejax.train(
            settings | {"model": settings["model"] | {"vectors": "skip-gram", "without": ["* in questions"]}},
            verbose=False,
        )
        batch = model.encode(TEXTS, TAGS)
        gradient = jax.jit(jax.grad(lambda params: casejax.predict(params, model.tables, batch).max()))(model.params)
    assert {leaf.dtype for leaf in jax.tree.leaves((gradient, model.params))} == {np.dtype("float32")}
    assert model.run.final_scores()["test"]["accuracy"] > 0.9


def test_states_are_what_the_output_layer_reads_and_a_batch_can_be_sliced(case_cc):
    batch = case_cc.encode(TEXTS, TAGS)
    h = casejax.states(case_cc.params, batch)
    assert (len(batch), len(batch[:2]), h.shape) == (3, 2, (3, 24))
    np.testing.assert_allclose(casejax.states(case_cc.params, batch[1]), h[1], atol=1e-6)
    log_f = np.asarray(h) @ np.asarray(case_cc.embeddings).T + np.asarray(case_cc.params.output.bias)
    assert case_cc.explain(TEXTS[0], TAGS[0]).language_model[0].answer == case_cc.answers[log_f[0].argmax()]
