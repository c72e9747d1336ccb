import shutil

import jax
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

import casejax
from casejax.config import merge
from casejax.data.clozes import context_of
from casejax.errors import InputError
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.families import read_network
from casejax.pretrained.transformer import Pieces, Transformer
from casejax.training.gradients import for_training
from casejax.training.optimizer import rate_multipliers
from casejax.training.train import train
from tests.toy import untrained_model

at_masks = jax.jit(Transformer.at_masks)


@pytest.fixture(scope="module")
def assembled(make_modernbert, make_settings):
    model, curriculum = untrained_model(make_settings(make_modernbert()))
    model.vocabulary.stored.has_questions = True  # so that the head tag leads
    return model, curriculum.prepared


def test_each_word_holds_its_space_and_the_mask_has_none(assembled, byte_pieces):
    row = assembled[0].encode(["zq is written in ___ ."], ["Ruby on Rails"]).inputs["pretrained"]
    found = " ".join(byte_pieces[piece] for piece in row.ids[row.segments > 0])
    assert found == "[CLS] Ġruby Ġon Ġrails Ġ - - Ġ z q Ġis Ġwritten Ġin [MASK] . [SEP]"


def test_packed_equals_unpacked(assembled):
    model, prepared = assembled
    network = model.params.encoders["pretrained"]
    alone = model.collators["pretrained"].collate(context_of(prepared.clozes, np.arange(3), prepared.vocabulary), 64)
    lengths, is_piece = (alone.segments > 0).sum(1), alone.segments > 0
    in_one_row = (array[is_piece][None] for array in (alone.ids, alone.positions, alone.segments))
    blanks, order = alone.blanks.T + np.cumsum(lengths) - lengths, np.array([2, 0, 1])
    packed = Pieces(*in_one_row, blanks, order)
    np.testing.assert_allclose(at_masks(network, packed), at_masks(network, alone)[order], atol=1e-5)


@pytest.mark.parametrize("decoder", ["embeddings.tok_embeddings.weight", "decoder.weight"])
def test_answers_start_from_the_decoder_and_their_counts(make_modernbert, make_settings, byte_pieces, decoder):
    # The config differs too, since the cache tells checkpoints apart by it.
    is_tied = decoder != "decoder.weight"
    folder = make_modernbert({} if is_tied else {decoder: (len(byte_pieces), 16)}, tie_word_embeddings=is_tied)
    model, curriculum = untrained_model(make_settings(folder))
    checkpoint, gain = Checkpoint(str(folder)), model.params.encoders["pretrained"].gain
    row = dict(zip(byte_pieces, np.c_[checkpoint.array(decoder), checkpoint.array("decoder.bias")], strict=True))
    rows = {name: row[f"Ġ{name}"] for name in ("django", "flask", "ruby")}
    rows["python"] = (row["Ġpython"] + row["ĠPython"]) / 2
    rows["ruby-on-rails"] = (row["Ġruby"] + row["Ġon"] + row["Ġrails"]) / 3**0.5
    expected = 0.75 * np.stack([rows[answer] for answer in model.answers])
    expected[:, -1] += np.log1p(curriculum.prepared.summary.mentions)
    found = np.c_[(gain * model.params.output.weight).T, model.params.output.bias]
    np.testing.assert_allclose(found, expected - expected.mean(0), atol=1e-5)


def test_a_decoder_of_another_size(make_modernbert, make_settings):
    with pytest.raises(InputError, match=r"decoder\.bias of another size"):
        untrained_model(make_settings(make_modernbert({"decoder.bias": (3,)})))


def test_states_start_centred_and_of_a_grus_size(assembled):
    model, prepared = assembled
    text = model.collators["pretrained"].collate(context_of(prepared.clozes, slice(None), prepared.vocabulary), 64)
    network = model.params.encoders["pretrained"]
    states = np.asarray(network.gain * at_masks(network, text))
    assert abs(states.mean(0)).max() < 0.05
    assert states.std() == pytest.approx(0.12, rel=0.1)


def products(jaxpr):
    """The operands of every matrix product."""
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            yield [operand.aval for operand in equation.invars]
        for inner in jaxprs_in_params(equation.params):
            yield from products(inner)


def test_in_training_all_layers_take_bfloat16_and_frozen_ones_have_no_backward_pass(assembled):
    model = assembled[0]
    text = model.encode(["written in ___ ."]).inputs["pretrained"]
    rates = rate_multipliers(model.params, model.collators, adam_on_words=False).encoders["pretrained"]
    gradient = jax.grad(lambda network: for_training(network, "bfloat16").at_masks(text).std())
    jaxpr = jax.make_jaxpr(gradient)(model.params.encoders["pretrained"]).jaxpr
    needed, _ = dce_jaxpr(jaxpr, [rate > 0 for rate in jax.tree.leaves(rates)])
    types = [a.dtype.name for a, b in products(needed) if b.ndim == 2]
    # A layer has seven matrices and the head one. Each that is trained adds two products.
    assert types == ["bfloat16"] * (7 + 3 * (2 * 7 + 1))


def test_a_run_trains_its_top_layers_and_needs_nothing_outside_its_folder(
    make_modernbert, make_settings, tmp_path, monkeypatch
):
    checkpoint = make_modernbert()
    original = read_network(Checkpoint(str(checkpoint)))
    monkeypatch.setenv("CASEJAX_CACHE", str(tmp_path / "cache"))
    train(merge(make_settings(checkpoint), {"train": {"finetune_epochs": 2}}), tmp_path / "run")
    for folder in checkpoint, tmp_path / "cache":
        shutil.rmtree(folder)
    model = casejax.load(tmp_path / "run")

    assert model.fill("django is a web framework written in ___ .")[0].answer in ("python", "ruby")
    trained = model.params.encoders["pretrained"]
    assert (len(trained.lower), len(trained.layers)) == (1, 1)
    frozen = [(network.embeddings, network.lower) for network in (trained, original)]
    jax.tree.map(np.testing.assert_array_equal, *frozen)
    assert not np.allclose(trained.layers[0].gate.weight, original.layers[0].gate.weight)
