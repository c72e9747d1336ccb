import gc
import json
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pyarrow
import pytest

import casejax
from tests.toy import settings_for

TEXT = "libaa is a framework written in ___"
ROWS = [{"id": n, "text": f"job {n} needs {tool}.", "tags": [tool]} for n in range(40) for tool in ("ruby", "java")]


def test_rows_in_any_form_are_one_corpus_and_nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pandas.DataFrame([*ROWS, {"text": None}]).assign(when=pandas.Timestamp(0))
    forms = ROWS, frame, pyarrow.Table.from_pylist(ROWS), [ROWS[:9], ROWS[9:]], iter(ROWS)
    models = [casejax.train({"data": {"posts": rows}, "model": {"name": "cc"}}, verbose=False) for rows in forms]
    assert len({str((model.run.description().mentions, model.run.questions())) for model in models}) == 1
    assert models[0].fill("it needs ___", "java")[0].answer == "java"
    folder = models[0].run.path
    assert folder.is_relative_to(os.environ["CASEJAX_CACHE"])
    del models
    gc.collect()
    assert not folder.exists()
    assert not any(tmp_path.iterdir())


def test_a_toml_file_trains_into_out_and_says_on_what(toy, tmp_path, capsys):
    config = tmp_path / "config.toml"
    config.write_text(f"[data]\nposts = {json.dumps(toy['root'] + '/posts.jsonl')}\n[model]\nname = 'cc'")
    model = casejax.train(config, tmp_path / "run")
    assert "training on 1 x cpu, in float32" in capsys.readouterr().err
    assert casejax.load(tmp_path / "run").fill(TEXT, "libaa") == model.fill(TEXT, "libaa")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (["posts"], "must be the path of a TOML file, or a dict"),
        ({"data": {"posts": [1, 2]}}, "a list of dicts"),
        ({"data": {"posts": ROWS, "questions": ROWS}}, "rows by split"),
        ({"data": {"posts": ROWS}, "train": {"epoch": 1}}, "did you mean train.epochs"),
    ],
)
def test_a_mistaken_config_names_its_cause(config, cause):
    with pytest.raises(casejax.InputError, match=cause):
        casejax.train(config)


def test_evaluate_is_what_the_command_prints(case_cc, command):
    assert json.loads(json.dumps(case_cc.evaluate())) == json.loads(command("eval", case_cc.run.path, "--json"))
    rows = [{"question": TEXT, "answer": answer, "tags": "libaa"} for answer in ("python", "cobol")]
    assert case_cc.evaluate(rows)["accuracy"] == 0.5


def test_other_weights_are_saved_as_a_whole_run_with_their_own_scores(case_cc, tmp_path, command):
    bias = case_cc.params.output.bias.at[case_cc.answers.index("perl")].add(99)
    changed = case_cc.with_params(case_cc.params.replace(output=case_cc.params.output.replace(bias=bias)))
    changed.save(tmp_path / "run")
    assert [model.fill(TEXT, "libaa")[0].answer for model in (case_cc, changed)] == ["Python", "perl"]
    assert json.loads(command("predict", tmp_path / "run", TEXT, "--json")) == json.loads(changed.fill(TEXT).to_json())
    saved = casejax.load(tmp_path / "run")
    assert saved.run.final_scores()["test-posts"]["accuracy"] == saved.evaluate()["accuracy"] < 0.1
    with pytest.raises(casejax.InputError, match="is not empty"):
        case_cc.save(tmp_path / "run")
    with pytest.raises(casejax.InputError, match="structure and shapes"):
        case_cc.with_params(case_cc.params.replace(words=case_cc.params.words[:5]))


def test_nan_weights_score_nothing(case_cc):
    scores = case_cc.with_params(jax.tree.map(lambda x: x * np.nan, case_cc.params)).evaluate()
    assert (scores["accuracy"], scores["top5"], scores["mrr"]) == (0, 0, 0)


def test_neighbors_are_of_the_same_type(case_cc):
    assert case_cc.embeddings.shape == (len(case_cc.answers), 24)
    assert {name for name, _ in case_cc.neighbors("MySQL", top_k=3)} == {"postgresql", "sqlite", "sql-server"}


def test_a_prior_of_ones_own_is_trained_with_and_must_be_given_again(toy, tmp_path):
    def add_one(table, tags, left_out):
        counts = casejax.tag_counts(table, tags, left_out).sum(1) + 1
        return jnp.log(counts / counts.sum(-1, keepdims=True))

    model = casejax.train(settings_for(toy, "case-cc", finetune_epochs=0), tmp_path, prior=add_one, verbose=False)
    batch = model.encode([TEXT], "libaa")
    expected = add_one(model.tables.stacks["counts"], batch.lookups["counts"].rows, None)
    np.testing.assert_allclose(model.params.terms(model.tables, batch)["tags in posts"], expected)
    assert casejax.load(tmp_path, prior=add_one).fill(TEXT, "libaa") == model.fill(TEXT, "libaa")
    with pytest.raises(casejax.InputError, match=r"load\(\.\.\., prior=\.\.\.\)"):
        casejax.load(tmp_path)
    assert "add_one" not in (tmp_path / "run.json").read_text()
    with pytest.raises(casejax.InputError, match="prior would have no effect"):
        casejax.train(settings_for(toy, "case-gated"), prior=add_one)


def test_the_reference_lists_every_public_name():
    reference = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    assert [name for name in casejax.__all__ if getattr(casejax, name) and f"`{name}" not in reference] == []
    assert sorted(casejax.__all__) == sorted(name for names in casejax._NAMES_BY_MODULE.values() for name in names)


def test_an_argument_of_the_wrong_type_or_place_is_named(gated):
    for call, cause in [
        (lambda: gated.fill("a ___", candidates=[1]), "candidates must be strings"),
        (lambda: gated.neighbors(None), "entity must be a string"),
        (lambda: gated.encode(["a ___"], length=8.0), "whole number"),
        (lambda: gated.save(gated.run.path / "weights" / "copy"), "part of the run"),
        (lambda: casejax.load(None), "given as a path"),
        (lambda: casejax.train({"data": {"candidates": 5}}), "data.candidates"),
    ]:
        with pytest.raises(casejax.InputError, match=cause):
            call()
