"""A setting takes effect or is refused, and so is a run that could not finish."""

import jax
import msgspec
import numpy as np
import pytest

import casejax
from casejax.config import ModelConfig, TrainConfig, merge
from casejax.run.metrics import read_metrics
from casejax.training.plan import check_can_learn, plan
from tests.toy import settings_for, untrained_model


@pytest.mark.parametrize(
    ("name", "key", "value", "advice"),
    [
        ("case-gated", "train.learning_rate", 0.5, "set train.finetune_learning_rate"),
        ("case-gated", "train.dropout", 0.9, "set train.finetune_dropout"),
        ("case-gated", "train.dropout", 0, "set train.finetune_dropout"),
        ("case-gated", "train.finetune_mix", 0, "train.finetune_posts"),
        ("case-gated", "train.finetune_mix", 0.5, "train.finetune_posts"),
        ("case-gated", "model.prior_floor", 0.5, "set model.name to case-cc"),
        ("case-gated", "data.fold", 1, "data.folds"),
        ("case-gated", "data.terms", 50, "those of data.candidates"),
        ("bigru", "model.documents", 5, "no search stage"),
        ("window", "model.encoder", "cbigru", "has its own"),
        ("cc", "model.units", 7, "no recurrent"),
        ("cc", "train.epochs", 2, "no weights to train"),
        ("ga-sd", "train.epochs", 2, "set train.finetune_epochs"),
        ("ga-sd", "model.readout", 9, "no state that passes"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(toy, name, key, value, advice):
    section, _, short = key.partition(".")
    with pytest.raises(casejax.InputError, match=f"{key} would have no effect: .*{advice}"):
        plan(merge({"data": toy, "model": {"name": name}}, {section: {short: value}}))


def test_fine_tunings_settings_are_refused_without_questions(toy):
    settings = {"data": toy | {"definitions": None}, "model": {"name": "bigru"}, "train": {"finetune_dropout": 0.2}}
    with pytest.raises(casejax.InputError, match=r"no training questions; set train\.dropout"):
        plan(settings)


def test_every_key_is_idle_for_a_system_that_heeds_nothing(toy):
    """So a new key cannot be added without saying when it has no effect."""
    keys = {f"model.{field.name}" for field in msgspec.structs.fields(ModelConfig)}
    keys |= {f"train.{field.name}" for field in msgspec.structs.fields(TrainConfig)}
    idle = plan({"data": toy, "model": {"name": "3-gram"}}).idle
    assert keys - idle.keys() == {"model.name", "model.without", "train.refit"}


def test_a_setting_that_says_what_happens_anyway_is_accepted(toy):
    settings = {"data": toy, "model": {"prior_floor": 1e-4}, "train": {"epochs": 0, "schedule": "linear"}}
    assert plan(settings).config == plan({"data": toy}).config


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"model": {"name": "cc", "without": ["tags*"]}}, "leaves nothing of cc"),
        ({"model": {"name": "bigru"}, "train": {"epochs": 0, "finetune_epochs": 0}}, "nothing would be trained"),
        ({"model": {"name": "cc", "prior_table": "counts"}, "data": {"counts": []}}, "names no table"),
    ],
)
def test_an_empty_system_is_refused(toy, more, cause):
    with pytest.raises(casejax.InputError, match=cause):
        check_can_learn(plan(merge({"data": toy}, more)))


def test_too_little_to_learn_from_is_refused_and_leaves_no_folder(tmp_path):
    posts = [{"text": "The vpn is down", "tags": ["vpn"]}, {"text": "No paper", "tags": ["printer"]}]
    with pytest.raises(casejax.InputError, match="mentions 1 of the 2 possible answers, 1 times"):
        casejax.train({"data": {"posts": posts}}, tmp_path / "run", verbose=False)
    assert not (tmp_path / "run").exists()


def test_case_cc_can_answer_with_the_questions_own_tag_and_heeds_its_floor():
    posts = [
        {"text": f"{tag} scan {n} of malware by {tag}", "tags": [tag]} for n in range(9) for tag in ("clam", "avast")
    ]
    data = {"posts": posts, "candidates": ["clam", "avast", "malware"]}
    for floor in 0, 0.5:
        model = casejax.train({"data": data, "model": {"name": "cc", "prior_floor": floor}}, verbose=False)
        log_g = model.params.logits(model.tables, model.encode(["___ is software"], "clam"))
        np.testing.assert_allclose(np.exp(log_g[0]), np.array([2 / 3, 0, 1 / 3]) + floor, atol=1e-6)
        assert model.fill("___ is software", "clam")[0].answer == "clam"


def test_leaving_out_one_channel_changes_no_other(toy):
    def evidence(without):
        model = untrained_model(merge(settings_for(toy, "case-gated"), {"model": {"without": without}}))[0]
        terms = jax.jit(type(model.params).terms)
        return terms(model.params, model.tables, model.encode(["written in ___"], "libaa"))["tags in posts"]

    whole = evidence([])
    assert np.ptp(whole) > 0.1
    np.testing.assert_allclose(evidence(["* in outside*", "* in questions"]), whole, atol=1e-5)


def test_the_recipe_for_a_large_corpus_trains_in_two_stages_and_learns(toy, monkeypatch):
    for module in "systems.recipes", "data.assemble":
        monkeypatch.setattr(f"casejax.{module}.SMALL_CORPUS", 100)
    for module in "systems.recipes", "systems.channels":
        monkeypatch.setattr(f"casejax.{module}.MANY_QUESTIONS", 100)
    sizes = {"units": 8, "word_size": 8, "readout": 16}
    model = casejax.train({"data": toy | {"words": 999}, "model": sizes, "train": {"batch_size": 64}}, verbose=False)
    epochs = [record["stage"] for record in read_metrics(model.run.path) if "dev" in record]
    assert epochs == ["posts"] * 2 + ["fine-tuning"] * 3
    assert "mentions in questions" in [channel.name for channel in model.channels]
    assert model.evaluate(split="test")["accuracy"] > 0.9
