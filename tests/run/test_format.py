"""`released/` holds runs saved by casejax 0.1, in format 1. That they stay as saved is the test: never retrain them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import casejax
from casejax.config import check_settings
from casejax.support.files import checksums
from casejax.training.plan import plan
from casejax.training.train import train

RELEASED = Path(__file__).parent / "released"
SYSTEMS = "gated-large", "gated-small", "gated-pretrained", "case-cc", "case-se", "cc", "3-gram", "mf-e-ld", "ga-sd"


def unpack(name, folder):
    shutil.unpack_archive(RELEASED / f"{name}.zip", folder)
    return folder / "run"


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_released_run_keeps_its_log_probabilities(name, tmp_path):
    model = casejax.load(unpack(name, tmp_path))
    expected = json.loads((tmp_path / "expected.json").read_text())
    batch = model.encode(*zip(*expected["questions"], strict=True))
    assert model.answers == expected["answers"]
    np.testing.assert_allclose(casejax.predict(model.params, model.tables, batch), expected["log_probs"], atol=1e-4)


def test_a_released_run_scores_as_it_did_and_can_be_saved_in_the_new_format(tmp_path):
    run = unpack("gated-toy", tmp_path)
    before, model = checksums(run, run), casejax.load(run)
    model.save(tmp_path / "saved")
    saved = casejax.load(tmp_path / "saved")
    assert saved.run.description().format == 2
    for split in "test", "test-posts":
        for key in "accuracy", "mrr", "calibration_error":
            assert saved.run.final_scores()[split][key] == pytest.approx(model.run.final_scores()[split][key], abs=1e-4)
    assert saved.fill("it is written in ___", "libaa") == model.fill("it is written in ___", "libaa")
    assert checksums(run, run) == before


@pytest.fixture
def released_settings(tmp_path):
    """Those of the released case-cc."""
    shutil.unpack_archive(RELEASED / "corpus.zip", tmp_path)
    config = json.loads((unpack("case-cc", tmp_path) / "run.json").read_text())["config"]
    return check_settings(config | {"data": config["data"] | {"root": str(tmp_path / "corpus")}})


def test_train_on_a_released_run_prints_its_scores_or_if_it_is_unfinished_leaves_it_be(released_settings, tmp_path):
    run = tmp_path / "run"
    assert train(released_settings, run) == json.loads((run / "scores.json").read_text())
    (run / "scores.json").unlink()
    before = checksums(run, run)
    with pytest.raises(casejax.InputError, match="begun by another version"):
        train(released_settings, run)
    assert checksums(run, run) == before


def test_an_unfinished_run_is_not_carried_on_once_training_has_changed(released_settings, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("casejax.training.train._fit", stop)
    with pytest.raises(KeyboardInterrupt):
        train(released_settings, tmp_path / "new")
    monkeypatch.setattr("casejax.training.claim.TRAINING_VERSION", 99)
    with pytest.raises(casejax.InputError, match="begun by another version"):
        train(released_settings, tmp_path / "new")


def test_a_released_run_as_an_ancestor_leaves_only_what_it_held_out_to_score(released_settings, tmp_path):
    older = casejax.load(tmp_path / "run")
    held_out = {question.text for split in ("dev", "test") for question in older.run.questions()[split]}
    scored = set()
    for fold in range(3):
        data = released_settings["data"] | {"folds": 3, "fold": fold}
        planned = plan({"data": data, "train": {"init_from": str(tmp_path / "run")}})
        scored |= {question.text for question in planned.splits["test"]}
    assert scored == held_out


@pytest.mark.parametrize("name", ["vocabulary.json", "tables/posts.entities.npz"])
def test_another_runs_file_in_a_released_run_is_damage(tmp_path, name):
    shutil.copy(unpack("gated-toy", tmp_path / "other") / name, unpack("case-cc", tmp_path) / name)
    with pytest.raises(casejax.InputError, match=f"{name} is missing or damaged"):
        casejax.load(tmp_path / "run")


@pytest.mark.parametrize("page", ["readme", "jax"])
def test_the_released_manuals_examples_still_run(page, gated_run):
    names = {}
    exec((RELEASED / f"{page}-examples.txt").read_text().replace("runs/quickstart", str(gated_run)), names)
    assert names["log_probs"].shape[1] == len(names["model"].answers)
