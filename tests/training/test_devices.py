import logging

import jax
import numpy as np
import pytest

import casejax
from casejax.model.backends import compiler
from casejax.training import hardware
from casejax.training.feed import feed
from casejax.training.mesh import make_mesh
from casejax.training.stages import FINETUNE
from casejax.training.step import init_state, make_steps
from casejax.training.train import train
from tests.reference import shaken
from tests.toy import finish, settings_for, start, untrained_model


def test_on_four_devices():
    out, _ = finish(start("-q", "tests/training/four_devices.py", module="pytest", JAX_NUM_CPU_DEVICES="4"))
    assert "4 passed" in out


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_and_predict_lower_for_accelerators(toy, platform):
    model, curriculum = untrained_model(settings_for(toy, "case-gated", precision="bfloat16"))
    mesh, (batches, config) = make_mesh(jax.devices()), curriculum.set_up(FINETUNE, model.index, 1)
    chunk, sentences = next(feed(batches, mesh))
    step = jax.export.export(make_steps(batches, config, mesh), platforms=[platform])
    assert "bf16" in step(init_state(model.params, config), model.tables, chunk, sentences).mlir_module()
    predict = jax.export.export(casejax.predict, platforms=[platform])(
        model.params, model.tables, model.encode(["___"])
    )
    assert (predict.platforms, predict.out_avals[0].shape) == ((platform,), (1, len(model.answers)))


def test_an_accelerators_step_and_predict_give_the_values_of_a_cpus(toy, as_accelerator, monkeypatch):
    monkeypatch.setattr("casejax.model.backends.sparse_rows._BLOCK", 2)
    monkeypatch.setattr("casejax.model.backends.sweeps._TEXTS_PER_BLOCK", 2)
    model, curriculum = untrained_model(settings_for(toy, "case-gated"))
    mesh, (batches, config) = make_mesh(jax.devices()), curriculum.set_up(FINETUNE, model.index, 1)
    chunk, sentences = next(feed(batches, mesh))
    params, batch = shaken(model.params, scale=0.1), model.encode(["a ___", "it is written in ___ too", "___"], "libaa")
    assert len(model.tables.stacks["counts"].dense) > 1

    def results():
        state, loss = make_steps(batches, config, mesh)(init_state(params, config), model.tables, chunk, sentences[:1])
        return loss, state.optimizer, jax.jit(lambda params: params.logits(model.tables, batch))(params)

    on_cpu = results()
    as_accelerator()
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4), results(), on_cpu)


def test_auto_precision_follows_the_cpu_and_the_run_says_what_it_used(case_cc, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_CPU_INFO", tmp_path / "cpuinfo")
    assert hardware.resolve_precision("auto") == "float32"
    (tmp_path / "cpuinfo").write_text("flags: avx2 avx512_bf16")
    assert hardware.resolve_precision("auto") == "bfloat16"
    assert [case_cc.run.final_scores()[key] for key in ("device", "precision")] == ["1 x cpu", "float32"]


def test_a_compiler_option_that_xla_does_not_know_is_dropped(monkeypatch):
    assert compiler.compiler_options.__wrapped__()
    monkeypatch.setattr(compiler, "_CPU_OPTIONS", {"xla_cpu_renamed_since": 512})
    assert compiler.compiler_options.__wrapped__() == {}


def test_a_run_compiles_its_step_once_a_stage(toy, tmp_path, caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        train(settings_for(toy, "case-cc", epochs=2, finetune_epochs=2), tmp_path)
    assert sum(record.getMessage().startswith("Compiling jit(steps)") for record in caplog.records) == 2


def test_the_step_donates_its_state_and_exact_word_updates_also_learn(toy):
    model, curriculum = untrained_model(settings_for(toy, "bigru", word_updates="all", finetune_epochs=16))
    mesh, (batches, config) = make_mesh(jax.devices()), curriculum.set_up(FINETUNE, model.index, 1)
    words, step = np.array(model.params.words), make_steps(batches, config, mesh)
    state, losses = init_state(model.params, config), []
    for chunk, sentences in feed(batches, mesh):
        old, (state, dispatch_losses) = state, step(state, model.tables, chunk, sentences)
        losses += dispatch_losses.tolist()
    assert old.params.words.is_deleted()
    assert losses[-1] < 0.8 * losses[0]
    assert not np.allclose(state.params.words, words)
