import shutil

import numpy as np
import pytest

import casejax
from casejax.config import merge
from casejax.errors import InputError
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.families import read_network
from casejax.run.metrics import read_metrics
from casejax.training.stages import FINETUNE, POSTS
from casejax.training.train import train
from tests.toy import untrained_model


def test_answers_start_from_their_pieces(make_checkpoint, make_settings, pieces):
    model, _ = untrained_model(make_settings(make_checkpoint(), "case-gated"))
    table = np.asarray(model.params.encoders["pretrained"].embeddings.pieces)
    means = np.stack([table[[*map(pieces.index, answer.split("-"))]].mean(0) for answer in model.answers])
    rows = np.asarray(model.params.output.weight)[-table.shape[1] :]
    assert np.corrcoef(rows.T.ravel(), (means - means.mean(0)).ravel())[0, 1] > 0.9999


def test_a_tokenizer_with_more_pieces_than_the_weights(make_checkpoint, make_settings):
    with pytest.raises(InputError, match="more pieces than its vocab_size, 20"):
        untrained_model(make_settings(make_checkpoint(vocab_size=20)))


def test_a_run_learns_and_needs_nothing_outside_its_folder(make_checkpoint, make_settings, tmp_path, monkeypatch):
    checkpoint = make_checkpoint()
    original = read_network(Checkpoint(str(checkpoint)))
    monkeypatch.setenv("CASEJAX_CACHE", str(tmp_path / "cache"))
    train(make_settings(checkpoint), tmp_path / "run")
    for folder in checkpoint, tmp_path / "cache":
        shutil.rmtree(folder)
    model = casejax.load((tmp_path / "run").rename(tmp_path / "moved"))

    batch = model.encode(["django is a web framework written in ___ ."])
    best = model.answers[int(casejax.predict(model.params, model.tables, batch).argmax())]
    assert best in ("python", "ruby")
    trained = model.params.encoders["pretrained"]
    np.testing.assert_array_equal(trained.embeddings.pieces, original.embeddings.pieces)
    assert not np.allclose(trained.layers.widen.weight, original.layers.widen.weight)


def test_beside_the_bigru_it_sits_out_the_posts_and_then_both_experts_learn(make_checkpoint, make_settings):
    settings = merge(make_settings(make_checkpoint(), "case-gated"), {"train": {"epochs": 1, "finetune_epochs": 1}})
    before, curriculum = untrained_model(settings)
    first_stage = curriculum.params_of(POSTS, before.params)
    assert (list(first_stage.encoders), first_stage.output.weight.shape) == (["bigru", "topic"], (6, 5))
    after = casejax.train(settings, verbose=False)
    assert {record["stage"] for record in read_metrics(after.run.path)} == {POSTS, FINETUNE}
    assert (np.asarray(after.params.output.weight) != np.asarray(before.params.output.weight)).all()
