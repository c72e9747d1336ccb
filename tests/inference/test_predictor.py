import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import casejax
from casejax.evaluation.score import outcomes
from casejax.run.folder import RunFolder
from tests import reference
from tests.toy import settings_for, untrained_model

TEXTS = ["libba is a framework written in ___ that keeps rows", "it keeps its rows in ___", "___ or zzz", "___"]
TAGS = ["libba", ["libca", "libda"], ["never-seen"], None]


def test_importing_starts_no_backend_and_changes_no_setting():
    code = (
        "import os, sys; before = dict(os.environ); import casejax; assert 'jax' not in sys.modules; "
        "assert before == os.environ; import jax; before = jax.config.values; casejax.load, casejax.predict; "
        "assert not jax._src.xla_bridge.backends_are_initialized(); assert before.items() <= jax.config.values.items()"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b""


def test_it_learns_the_type_from_the_text_and_the_topic_from_the_tag(gated, gated_run):
    scores = RunFolder(gated_run).final_scores()
    assert scores["test"]["accuracy"] > 0.9 > 0.5 > scores["test"]["baselines"]["commonest"]
    assert gated.fill("libaa is a framework written in ___", tags="LibAA")[0].answer == "Python"


def test_case_cc_matches_float64_numpy_also_under_vmap(toy, optimised):
    model = untrained_model(settings_for(toy, "case-cc"))[0]
    arguments = reference.shaken(model.params), model.tables, model.encode(TEXTS, TAGS)
    expected = reference.case_cc(*arguments)
    np.testing.assert_allclose(jax.jit(lambda *a: casejax.predict(*a))(*arguments), expected, atol=1e-4)
    np.testing.assert_allclose(jax.jit(jax.vmap(casejax.predict, (None, None, 0)))(*arguments), expected, atol=1e-4)


def test_a_result_depends_neither_on_its_batch_nor_on_the_interface(gated):
    together = np.exp(casejax.predict(gated.params, gated.tables, gated.encode(TEXTS, TAGS)))
    for text, tags, expected, many in zip(TEXTS, TAGS, together, gated.fill_many(TEXTS, TAGS), strict=True):
        for answers in gated.fill(text, tags), many:
            assert answers[0].answer == gated.answers[expected.argmax()]
            np.testing.assert_allclose([a.probability for a in answers], np.sort(expected)[:-6:-1], rtol=1e-3)


def test_eval_sees_what_fill_sees(gated, gated_run):
    questions = RunFolder(gated_run).questions()["test"]
    for question, probabilities in zip(questions, outcomes(gated, questions).probabilities, strict=True):
        for text in question.text, f"{question.tags[0]} -- {question.text.replace('___', '@placeholder')}":
            np.testing.assert_allclose(
                [a.probability for a in gated.fill(text, question.tags)], probabilities, rtol=1e-3
            )


def test_bulk_answers_come_back_in_order(gated, monkeypatch):
    monkeypatch.setattr(gated._dispatcher, "batch_size", 4)
    monkeypatch.setattr(gated._dispatcher, "chunk_size", 16)
    picks = np.random.default_rng(0).integers(0, 4, 301)
    expected = [answers[0].probability for answers in gated.fill_many(TEXTS, TAGS)]
    found = gated.fill_many((TEXTS[i] for i in picks), (TAGS[i] for i in picks))
    np.testing.assert_allclose([answers[0].probability for answers in found], np.take(expected, picks), rtol=1e-3)


def test_predict_composes_with_jit_grad_vmap_and_scan(gated):
    batch = gated.encode(TEXTS, TAGS)
    assert {len(leaf) for leaf in jax.tree.leaves(batch)} == {len(TEXTS)}

    @jax.jit
    def everything(params, tables):
        gradient = jax.grad(lambda params: casejax.predict(params, tables, batch)[:, 0].sum())(params)
        mapped = jax.vmap(casejax.predict, (None, None, 0))(params, tables, batch)
        return gradient, mapped, jax.lax.map(lambda question: casejax.predict(params, tables, question), batch)

    gradient, *others = everything(gated.params, gated.tables)
    expected = casejax.predict(gated.params, gated.tables, batch)
    np.testing.assert_allclose(others, [expected] * 2, atol=1e-3)
    np.testing.assert_allclose(np.exp(expected).sum(1), 1, rtol=1e-5)
    assert all(np.isfinite(leaf).all() and leaf.any() for leaf in jax.tree.leaves(gradient))
    assert "callback" not in str(jax.make_jaxpr(casejax.predict)(gated.params, gated.tables, batch))


def test_a_long_question_is_windowed_around_its_blank(gated):
    near = f"{'framework ' * 70} written in ___ that {'rows ' * 70}"
    assert gated.fill(f"{'mysql ' * 9999}{near}{'java ' * 9999}", "libaa") == gated.fill(near, "libaa")


def test_a_caller_can_fix_every_shape(gated):
    batches = [
        gated.encode([text], [tags], length=8) for text, tags in [("___", None), ("a " * 99 + "___", ["a", "b"])]
    ]
    assert jax.tree.map(np.shape, batches[0]) == jax.tree.map(np.shape, batches[1])


def test_unknown_words_and_tags_are_no_error(gated):
    answers = gated.fill("qwerty ☃ ___", tags=["libaa", "Never Seen", *"abcdefgh"], top_k=9999)
    assert answers.unknown_tags == ["Never Seen", *"abcdefgh"]
    assert sum(answer.probability for answer in answers) == pytest.approx(1, abs=1e-4)
    assert [list(each.unknown_tags) for each in gated.fill_many(TEXTS, ["libaa", "libzz", None, None])][:2] == [
        [],
        ["libzz"],
    ]
    assert list(gated.fill_many([])) == []


def test_a_shortlist_shares_out_the_probability(gated):
    everything = dict(gated.fill(TEXTS[0], TAGS[0], top_k=999))
    total = everything["Python"] + everything["sql-server"]
    expected = {name: pytest.approx(everything[name] / total, rel=1e-3) for name in ("Python", "sql-server")}
    assert dict(gated.fill(TEXTS[0], TAGS[0], candidates=["SQL Server", "python"])) == expected


def test_a_shortlist_says_which_names_the_model_lacks_and_is_the_same_in_bulk(gated):
    names = ["perl", "cobol", "MySQL", "rust"]
    for text, tags, many in zip(TEXTS, TAGS, gated.fill_many(TEXTS, TAGS, candidates=iter(names)), strict=True):
        one = gated.fill(text, tags, candidates=names)
        assert list(one.unknown_candidates) == list(many.unknown_candidates) == ["cobol"]
        assert dict(many) == pytest.approx(dict(one), abs=1e-4)
        assert dict(one).keys() == {"perl", "mysql", "rust"}


def test_each_blank_is_filled_and_reads_the_surer_ones(gated):
    text = "libba is a framework written in {} that keeps its rows in {}."
    found = gated.fill_blanks(text.format("___", "[MASK]"), "libba")
    assert [answers[0].answer for answers in found] == ["ruby", "postgresql"]
    given_the_other = [gated.fill(text.format(*words), "libba") for words in (("___", "postgresql"), ("ruby", "___"))]
    assert found[0] == given_the_other[0] or found[1] == given_the_other[1]
    assert gated.fill_blanks(TEXTS[0], TAGS[0]) == [gated.fill(TEXTS[0], TAGS[0])]


def test_an_explanation_adds_up(gated):
    explanation = gated.explain(TEXTS[0], TAGS[0], top_k=999)
    whole, language, counts = ([dict(answers)[name] for name in gated.answers] for answers in explanation[:3])
    product = np.multiply(language, counts)
    np.testing.assert_allclose(product / product.sum(), whole, rtol=1e-2, atol=1e-7)
    assert explanation.shares.keys() == {"language model", *(channel.name for channel in gated.tables.channels)}
    assert sum(explanation.shares.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.fill("___", candidates=["cobol"]), "'cobol'"),
        (lambda model: model.fill("___", top_k=0), "top_k"),
        (lambda model: model.fill("___", tags=map(str, range(101))), "limit is 100"),
        (lambda model: model.fill("___", tags=float("nan")), "must be strings, not nan"),
        (lambda model: model.fill("___", tags="a-" * 20_000), "limit is 200"),
        (lambda model: model.encode(["___"], float("nan")), "one entry for each"),
        (lambda model: model.encode("___"), "list of texts"),
        (lambda model: model.encode(["___"], ["a", "b"]), "one entry for each"),
        (lambda model: model.encode(["___"] * 100_001), "at most 100,000"),
    ],
)
def test_misuse_names_its_cause(gated, call, cause):
    with pytest.raises(casejax.InputError, match=cause):
        call(gated)


def test_a_run_works_when_moved_and_holds_no_pickle(gated, gated_run, tmp_path, monkeypatch):
    moved = shutil.copytree(gated_run, tmp_path / "a new place")
    monkeypatch.setenv("CASEJAX_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("pickle.loads", None)
    monkeypatch.setattr("pickle.load", None)
    assert casejax.load(moved).fill(TEXTS[0], TAGS[0]) == gated.fill(TEXTS[0], TAGS[0])
    assert any((moved / "tensorboard").iterdir())
    (moved / "run.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(casejax.InputError, match="format 3"):
        casejax.load(moved)


def test_fill_compiles_nothing_for_a_new_top_k_shortlist_length_or_number_of_tags(gated, caplog):
    gated.fill("a ___")
    with jax.log_compiles():
        for size in range(1, 6):
            gated.fill("word " * 9 * size + "___", gated.answers[:size], top_k=size)
            assert len(gated.fill("a ___", candidates=gated.answers[:size])) == size
    assert "Compiling" not in caplog.text
