import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import casejax
from casejax.data.counts import load_counts
from casejax.support.files import checksums
from casejax.updating.lifts import with_gate
from tests import pub
from tests.toy import write_lines

ZIG = [
    {"id": 9000 + n, "text": f"I call libzz from code written in zig, ticket {9000 + n}.", "tags": ["libzz", "zig"]}
    for n in range(10)
]


def test_a_new_answer_is_found_the_old_ones_stay_and_the_old_run_is_untouched(gated, gated_run, tmp_path, command):
    before = checksums(gated_run, gated_run)
    posts = write_lines(tmp_path / "new.jsonl", ZIG)
    scores = json.loads(command("update", gated_run, "--posts", posts, "--out", tmp_path / "new", "--json"))
    model = casejax.load(tmp_path / "new")
    assert checksums(gated_run, gated_run) == before
    assert model.answers == [*gated.answers, "libzz", "zig"]

    answers = model.fill("libzz is a framework written in ___", "libzz", top_k=3)
    assert "zig" in dict(answers) and not answers.unknown_tags
    assert model.fill("libaa is a framework written in ___", "libaa")[0].answer == "Python"
    assert scores["test"]["accuracy"] >= gated.run.final_scores()["test"]["accuracy"] - 0.01
    np.testing.assert_array_equal(model.embeddings[:-2], gated.embeddings)
    assert model.neighbors("zig", 1)[0].entity in ("Python", "ruby", "java", "c++", "rust", "perl")


def test_two_updates_give_the_lifts_of_one(gated, monkeypatch):
    monkeypatch.setattr("casejax.updating.update.score_splits", lambda *_: {})
    at_once, in_turn = gated.update(ZIG), gated.update(ZIG[:2]).update(ZIG[2:])
    tables = [model.run.counts("updates.lifts") for model in (at_once, in_turn)]
    assert len(tables[0].counts) > 0
    np.testing.assert_allclose(*(np.sort(table.counts) for table in tables), rtol=1e-5)


def test_the_gate_of_the_lifts_falls_as_new_answers_add_up_and_no_other_gate_moves(gated):
    few = with_gate(gated.params, new_answers=0)
    many = with_gate(few, new_answers=270)
    np.testing.assert_allclose([few.gates.constant[0, -1], many.gates.constant[0, -1]], [1.5, 1.05])
    np.testing.assert_array_equal(many.gates.constant[:, :-1], gated.params.gates.constant)


def counts_by_name(model):
    table, words = load_counts(model.run.path / "tables" / "posts.context.npz"), model.vocabulary.words
    cells = zip(np.repeat(table.keys, table.answers.lengths), table.answers.items, table.counts, strict=True)
    return {(words[key], model.answers[answer]): count for key, answer, count in cells}


def test_counts_and_sources_are_those_of_training_on_all_the_posts_and_no_post_counts_twice():
    def trained(posts):
        data = {"posts": posts, "candidates": [*pub.GRAINS.values()], "keep_sources": True}
        return casejax.train({"data": data, "model": {"name": "cc"}, "train": {"refit": True}}, verbose=False)

    posts = list(pub.posts())
    updated, whole = trained(posts[:150]).update(posts[100:200]).update(posts[200:]), trained(posts)
    assert counts_by_name(updated) == counts_by_name(whole)
    assert updated.run.description().tag_uses == whole.run.description().tag_uses
    for post in posts[0], posts[-1]:
        question = post["text"], pub.GRAINS[post["tags"][0]]
        assert updated.sources(*question, top_k=1) == whole.sources(*question, top_k=1)
    assert updated.evaluate()["measured"].startswith("before the refit, and before an update")
    with pytest.raises(casejax.InputError, match="learnt all of these posts already"):
        updated.update(posts[:9])


def test_an_old_post_is_known_though_an_update_has_made_a_name_of_its_words():
    old = list(pub.posts())
    model = casejax.train(pub.settings(terms=0) | {"train": {"refit": True}}, verbose=False)
    updated = model.update([{"text": "I like pale ale.", "tags": ["pale-ale"]}])
    assert "pale-ale" in updated.answers
    with pytest.raises(casejax.InputError, match="learnt all of these posts already"):
        updated.update(old)


def test_new_terms_become_answers_unless_candidates_name_others_and_held_out_posts_are_no_longer_scored():
    model = casejax.train(pub.settings(), verbose=False)
    new = [{"text": f"The stout of vat {n} is brewed from the Sorghum.", "tags": ["stout"]} for n in range(10)]
    assert "Sorghum" in model.update(new).answers
    coined = [{"text": f"Zorbamine helps batch {n}, key k{n}x.", "tags": ["stout"]} for n in range(4)]
    updated = model.update(coined)
    assert updated.vocabulary.answer("zorbamine") >= 0
    assert "k1x" not in updated.vocabulary.words
    assert model.update(new, candidates=["vat"]).answers == [*model.answers, "vat"]

    text, tags, answer, _ = quoted = max(model.run.questions()["test-posts"], key=lambda each: len(each.text))
    quoting = [{"text": f"As I said {text.replace('___', answer).rstrip(' .')} and so on", "tags": tags}]
    assert quoted not in model.update(quoting).run.questions()["test-posts"]
    everything = model.update(list(pub.posts()))
    assert not any(everything.run.questions().values())
    assert everything.evaluate()["measured"] == "before an update"


@pytest.mark.parametrize(("name", "can_update"), [("gated-small", True), ("case-cc", True), ("3-gram", False)])
def test_a_released_run_is_updated_or_told_why_not(name, can_update, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "run" / "released" / f"{name}.zip", tmp_path)
    model = casejax.load(tmp_path / "run")
    posts = [{"text": f"It is written in {model.answers[0]}.", "tags": [model.answers[1]]}]
    if not can_update:
        with pytest.raises(casejax.InputError, match="3-gram run cannot be updated"):
            model.update(posts)
        return
    updated = model.update(posts)
    assert updated.run.description().mentions[0] == model.run.description().mentions[0] + 1
    assert updated.vocabulary.lexicon.rules == model.vocabulary.lexicon.rules
