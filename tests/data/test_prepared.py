import json
import os

import numpy as np
import pytest

from casejax import InputError
from casejax.config import DataConfig
from casejax.data.build import build
from casejax.data.prepared import Prepared, prepare
from casejax.support import parallel
from casejax.training.skipgram import skip_gram
from casejax.training.train import plan
from tests.toy import DATABASES, LANGUAGES, settings_for


def corpus(root, posts, definitions=None, **more):
    (root / "posts.jsonl").write_text("".join(json.dumps({"text": text, "tags": tags}) + "\n" for text, tags in posts))
    if definitions:
        rows = [json.dumps({"tag": tag, "text": text}) + "\n" for tag, text in definitions.items()]
        (root / "definitions.jsonl").write_text("".join(rows))
        more["definitions"] = "definitions.jsonl"
    return DataConfig(root=str(root), posts=("posts.jsonl",), **more)


def all_questions(prepared):
    return prepared.size("questions") + len(prepared.questions["dev"]) + len(prepared.questions["test"])


def test_cooccurrence_counts_worked_out_on_paper(tmp_path):
    posts = [("Use python with django. Python is slow.", ["django"]), ("Is ruby like python?", ["ruby", "python"])]
    prepared = prepare(corpus(tmp_path, posts))
    (counts,), names = prepared.counts(["posts.entities"]).values(), prepared.vocabulary
    keys = np.repeat(counts.keys, np.diff(counts.starts))
    found = {(names.words[k], names.answers[a]): n for k, a, n in zip(keys, counts.answers, counts.counts, strict=True)}
    assert found == {("django", "python"): 2, ("python", "django"): 1, ("ruby", "python"): 1, ("python", "ruby"): 1}


def test_candidates_are_tags_and_terms_as_spelt_less_everyday_words(tmp_path):
    posts = [("The VPN's login can fail.", ["VPN", "can", "s", "file", "Single Sign-On"])]
    prepared = prepare(corpus(tmp_path, posts, {"Service Desk": "Where tickets go."}))
    assert prepared.vocabulary.answers == ["Service Desk", "Single Sign-On", "VPN"]


def test_questions_start_at_the_fifth_word_not_counting_guidance(tmp_path):
    definitions = {
        "mqtt": "For questions about MQTT, a small protocol over wifi.",
        "wifi": "Wifi can carry mqtt and wifi.",
    }
    assert all_questions(prepare(corpus(tmp_path, [("mqtt over wifi", ["mqtt", "wifi"])], definitions))) == 2


def test_nothing_of_a_held_out_tag_or_thread_is_trained_on(toy):
    prepared = plan(settings_for(toy, "cc"))[1]
    heads = {split: {question.tags[0] for question in prepared.questions[split]} for split in ("dev", "test")}
    trained = {prepared.vocabulary.words[tag] for tag in prepared.clozes.tags[prepared.size("posts") :, 0]}
    assert all(heads.values())
    assert not (heads["dev"] & heads["test"] or trained & (heads["dev"] | heads["test"]))
    made = prepared.manifest.made
    assert made["definitions read as posts"] == 0
    assert made["train posts"] + made["dev posts"] + made["test posts"] == 700
    assert sum(made[f"{split} clozes from posts"] for split in ("train", "dev", "test")) == 700 * 4
    assert made["dev posts"] % 2 == made["test posts"] % 2 == 0, "each thread has two posts"


def test_folds_test_every_question_once(toy):
    folds = [plan(settings_for(toy | {"folds": 3, "fold": fold}, "cc"))[1] for fold in range(3)]
    tested = [question.uid for fold in folds for question in fold.questions["test"]]
    assert len(tested) == len(set(tested)) == all_questions(folds[0]) == 240


def test_the_seed_does_not_change_prepared_data(toy):
    assert len({plan(settings_for(toy, "cc", seed=seed))[1].folder for seed in (0, 1)}) == 1


def test_data_is_reused_until_its_inputs_or_settings_change(tmp_path):
    data = corpus(tmp_path, [("ruby or python", ["ruby", "python"])])
    first = prepare(data)
    assert prepare(data).folder == first.folder
    assert isinstance(first.clozes.tokens.base, np.memmap)
    assert prepare(DataConfig(root=data.root, posts=data.posts, words=9)).folder != first.folder
    os.utime(tmp_path / "posts.jsonl", (0, 0))
    assert prepare(data).folder != first.folder
    assert prepare(data).manifest.checksum == first.manifest.checksum
    assert (
        prepare(corpus(tmp_path, [("python or ruby", ["ruby", "python"])])).manifest.checksum != first.manifest.checksum
    )


def test_any_number_of_workers_or_of_concurrent_runs_prepare_the_same_data(toy, tmp_path):
    data = DataConfig(**toy, words=1234)
    with parallel.processes(2) as map_parts:
        build(data, tmp_path / "two", map_parts)
    with parallel.threads(3) as map_runs:
        checksums = {prepared.manifest.checksum for prepared in map_runs(prepare, [data] * 3)}
    assert checksums == {Prepared(tmp_path / "two").manifest.checksum}


@pytest.mark.parametrize(
    ("posts", "cause"),
    [
        ([("", ["a"])], "empty"),
        ([("no tags", [])], "possible answers"),
        ([("hello", ["ruby", "java"])], "nothing to learn"),
    ],
)
def test_a_useless_corpus_is_refused(tmp_path, posts, cause):
    with pytest.raises(InputError, match=cause):
        prepare(corpus(tmp_path, posts))


def test_skip_gram_puts_words_of_one_type_together(toy):
    prepared = plan(settings_for(toy, "cc"))[1]
    vectors = skip_gram(prepared, 8)[[prepared.vocabulary.numbers[word.lower()] for word in LANGUAGES + DATABASES]]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T - 2 * np.eye(10)).argmax(1)
    assert (nearest < 6).tolist() == [True] * 6 + [False] * 4
