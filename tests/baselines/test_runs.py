import shutil

import pytest

import casejax
from casejax.config import merge
from casejax.errors import InputError
from casejax.training.train import train


@pytest.mark.parametrize("name", ["3-gram", "wd-ld", "ga-sd"])
def test_a_moved_run_answers_without_the_cache(settings, tmp_path, monkeypatch, name):
    scores = train(settings(name), tmp_path / "run")
    assert scores["test"]["questions"] == 1
    monkeypatch.setenv("CASEJAX_CACHE", str(tmp_path / "empty"))
    model = casejax.load(shutil.move(tmp_path / "run", tmp_path / "moved"))
    assert model.fill("rails is written in ___", tags=["rails"])[0].answer in ("ruby", "java", "python", "orm")
    assert sum(each.probability for each in model.fill("___", tags=["zebra"], top_k=6)) == pytest.approx(1, 1e-4)


@pytest.mark.parametrize("name", ["case-cc", "case-gated"])
def test_the_window_combines_with_the_priors(untrained, name):
    model = untrained(name, encoder="window")[0]
    assert "window" in model.collators
    assert "bigru" not in model.collators
    assert model.tables.channels


def test_settings_that_cannot_work_are_refused(untrained, settings, tmp_path):
    with pytest.raises(InputError, match="whole system"):
        untrained("case-cc", encoder="3-gram")
    with pytest.raises(InputError, match="no weights to train"):
        train(merge(settings("3-gram"), {"train": {"finetune_epochs": 1}}), tmp_path / "counts")
    with pytest.raises(InputError, match="learns from questions"):
        train(merge(settings("ga-sd"), {"data": {"questions": None}}), tmp_path / "reader")
