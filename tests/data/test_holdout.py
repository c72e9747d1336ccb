"""No scored sentence reaches training, on corpora that quote and repeat themselves."""

import random
import subprocess
import sys

import numpy as np
import pytest

import casejax
from casejax.config import DataConfig
from casejax.data import build
from casejax.data.copies import QUOTATION, HashedSentences, find_copies
from casejax.data.prepared import prepare
from casejax.data.rows import with_files
from casejax.training.plan import plan
from tests.toy import settings_for

ANSWERS = [f"tool{letter}" for letter in "abcdefghij"]
WORDS = [f"w{number}" for number in range(40)]


def random_corpus(seed, has_given_questions):
    """An answer has nothing to do with its sentence, so only a leak can beat chance. A third of all text is copied."""
    chance = random.Random(seed)

    def new_sentence():
        words = chance.choices(WORDS, k=chance.choice([5, 7, 9, 12, 30]))
        words.insert(chance.randrange(4, len(words) + 1), chance.choice(ANSWERS))
        return " ".join(words)

    templates = [new_sentence() for _ in range(250)]

    def sentence():
        forms = "{}.", "{}!", '> "{}"', "Bob wrote: {}, I think."
        return chance.choice(forms).format(chance.choice(templates)) if chance.random() < 0.35 else f"{new_sentence()}."

    def question():
        text = chance.choice(templates)
        (answer,) = set(text.split()) & set(ANSWERS)
        return {"question": f"{text.replace(answer, '___')}.", "answer": answer, "tags": [chance.choice(ANSWERS)]}

    posts = [{"id": n, "text": f"{sentence()}\n\n{sentence()}", "tags": [chance.choice(ANSWERS)]} for n in range(900)]
    data = {"posts": posts, "candidates": ANSWERS}
    if has_given_questions:
        data["questions"] = {split: [question() for _ in range(40)] for split in ("train", "dev", "test")}
    else:
        data["definitions"] = [{"tag": f"term{number}", "text": sentence()} for number in range(300)]
    return with_files(data)


def words_of(text):
    return [word for word in text.replace(".", " ").replace("!", " ").replace(":", " ").split()]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("has_given_questions", [True, False])
def test_no_scored_sentence_is_trained_on_or_counted_and_a_memoriser_scores_at_chance(seed, has_given_questions):
    prepared = prepare(DataConfig(**random_corpus(seed, has_given_questions)))
    vocabulary, clozes, made = prepared.vocabulary, prepared.clozes, prepared.summary.made
    assert made[build.REMOVED_SENTENCES] and made[build.REMOVED_QUESTIONS] and made[build.UNSCORED_CLOZES]
    if has_given_questions:
        assert [len(prepared.questions[split]) for split in ("dev", "test")] == [40, 40]

    training = words_of(" ".join(vocabulary.words[token] for token in clozes.tokens))
    text = f" {' '.join(training)} "
    memory = {}
    for place, word in enumerate(training):
        if word in ANSWERS:
            memory[tuple(training[place - 4 : place])] = word
    right = []
    for question in (question for split in prepared.questions.values() for question in split):
        words = words_of(question.text)
        filled = " ".join(words).replace("___", question.answer)
        assert len(words) < QUOTATION or f" {filled} " not in text
        if words.index("___") >= 4:
            right.append(memory.get(tuple(words[: words.index("___")][-4:]), ANSWERS[0]) == question.answer)
    assert len(right) > 200
    assert np.mean(right) < 0.17, "chance is 0.1"

    # The tables hold the training clozes and nothing else.
    for source, table in prepared.counts(["posts.around", "questions.around"]).items():
        trained = vocabulary.answer_of[clozes.answer_words(slice(*prepared.summary.clozes[source.split(".")[0]]))]
        counted = np.bincount(table.answers.items, table.counts, len(ANSWERS))
        np.testing.assert_array_equal(counted, np.bincount(trained, minlength=len(ANSWERS)))


@pytest.mark.parametrize("seed", range(5))
def test_copies_are_those_that_a_plain_search_finds(seed):
    chance = random.Random(seed)
    ours, theirs = ([chance.choices("abc", k=chance.randrange(1, 12)) for _ in range(25)] for _ in range(2))

    def quoted(short, text):
        return len(short) >= QUOTATION and "".join(short) in "".join(text)

    found = find_copies(HashedSentences.of(ours), HashedSentences.of(theirs))[0]
    for sentence, is_found in zip(ours, found, strict=True):
        if any(sentence == other or quoted(sentence, other) or quoted(other, sentence) for other in theirs):
            assert is_found
    assert not find_copies(HashedSentences.of([[*"abcabcx"], [*"ab"]]), HashedSentences.of([[*"abcabcy"]]))[0].any()


def test_training_questions_that_are_the_test_questions_all_leave(toy):
    rows = [{"question": f"libaa number {n} is for ___", "answer": "ruby", "tags": ["libaa"]} for n in range(9)]
    data = with_files(toy | {"definitions": None, "questions": {"train": rows, "test": rows}})
    prepared = prepare(DataConfig(**data))
    assert (prepared.size("questions"), len(prepared.questions["test"])) == (0, 9)
    assert prepared.summary.made[build.REMOVED_QUESTIONS] == 9


def test_held_out_posts_count_toward_no_word():
    posts = [{"id": n, "text": f"ruby only{n} only{n} only{n} java", "tags": ["ruby", "java"]} for n in range(100)]
    prepared = prepare(DataConfig(**with_files({"posts": posts})))
    held_out = {question.text.split()[1] for question in prepared.questions["test-posts"]}
    assert held_out
    assert not held_out & set(prepared.vocabulary.words)


def test_a_post_with_hundreds_of_tags_can_be_scored():
    tags = ["ruby", "java", *(f"tag{number}x" for number in range(200))]
    posts = [{"id": n, "text": f"ruby {n} java", "tags": tags} for n in range(100)]
    model = casejax.train({"data": {"posts": posts}, "model": {"name": "cc"}}, verbose=False)
    assert model.evaluate()["accuracy"] == 0.5


def test_a_run_is_not_scored_on_what_its_ancestor_trained_on(toy, gated, gated_run):
    never_trained_on = {question.text for split in ("dev", "test") for question in gated.run.questions()[split]}
    scored = set()
    for fold in range(3):
        planned = plan({"data": toy | {"folds": 3, "fold": fold}, "train": {"init_from": str(gated_run)}})
        scored |= {question.text for question in planned.splits["test"]}
    assert scored == never_trained_on


def test_nor_on_what_an_earlier_ancestor_trained_on(toy, case_cc, tmp_path):
    untrained = {"epochs": 0, "finetune_epochs": 0}
    data = toy | {"definitions": None}
    casejax.train({"data": data, "train": untrained | {"init_from": str(case_cc.run.path)}}, tmp_path, verbose=False)
    planned = plan({"data": toy | {"folds": 3}, "train": {"init_from": str(tmp_path)}})
    assert 0 < len(planned.splits["test"]) < len(planned.prepared.questions["test"]) / 2


def test_eval_says_which_of_the_given_questions_were_trained_on(toy, case_cc):
    every = [plan(settings_for(toy | {"folds": 3, "fold": fold}, "cc")).splits["test"] for fold in range(3)]
    rows = [{"question": q.text, "tags": q.tags, "answer": q.answer} for fold in every for q in fold]
    scores, splits = case_cc.evaluate(rows), case_cc.run.questions()
    assert scores["unseen"]["questions"] == len(splits["dev"]) + len(splits["test"]) == 240 - scores["trained_on"]


def test_the_workers_of_preparation_need_no_jax():
    code = "import sys, casejax.data.holdout, casejax.sources.read; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
