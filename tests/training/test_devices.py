import logging

import jax
import numpy as np
import pytest

import casejax
from casejax.training.loop import feed_batches
from casejax.training.mesh import make_mesh
from casejax.training.stages import FINETUNE
from casejax.training.step import init_state, make_step
from casejax.training.train import assemble, plan, train
from tests.toy import finish, settings_for, start


def test_on_four_devices():
    out, _ = finish(start("-q", "tests/training/four_devices.py", module="pytest", JAX_NUM_CPU_DEVICES="4"))
    assert "4 passed" in out


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_and_predict_lower_for_accelerators(toy, platform):
    model, curriculum = assemble(*plan(settings_for(toy, "case-gated", precision="bfloat16")))
    mesh, (batches, recipe) = make_mesh(jax.devices()), curriculum.plan(FINETUNE, 1)
    (examples,) = feed_batches(batches, mesh, batches.steps - 1)
    step = jax.export.export(make_step(recipe, mesh), platforms=[platform])
    assert "bf16" in step(init_state(model.params, recipe), model.tables, examples).mlir_module()
    predict = jax.export.export(casejax.predict, platforms=[platform])(
        model.params, model.tables, model.encode(["___"])
    )
    assert (predict.platforms, predict.out_avals[0].shape) == ((platform,), (1, len(model.answers)))


def test_a_run_compiles_its_step_once_a_stage(toy, tmp_path, caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        train(settings_for(toy, "case-cc", epochs=2, finetune_epochs=2), tmp_path)
    assert sum(record.getMessage().startswith("Compiling jit(step)") for record in caplog.records) == 2


def test_the_step_donates_its_state_and_exact_word_updates_also_learn(toy):
    model, curriculum = assemble(*plan(settings_for(toy, "bigru", word_updates="all", finetune_epochs=16)))
    mesh, (batches, recipe) = make_mesh(jax.devices()), curriculum.plan(FINETUNE, 1)
    words, step = np.array(model.params.words), make_step(recipe, mesh)
    state, losses = init_state(model.params, recipe), []
    for examples in feed_batches(batches, mesh):
        old, (state, loss) = state, step(state, model.tables, examples)
        losses.append(loss)
    assert old.params.words.is_deleted()
    assert losses[-1] < 0.8 * losses[0]
    assert not np.allclose(state.params.words, words)
