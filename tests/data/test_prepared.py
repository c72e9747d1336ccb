import json
import os

import numpy as np
import pytest

from casejax import InputError
from casejax.config import DataConfig
from casejax.data.build import UNSCORED_CLOZES, build
from casejax.data.clozes import to_context
from casejax.data.keys import acronyms, letters_key
from casejax.data.prepared import Prepared, prepare
from casejax.sources.records import Question
from casejax.support import parallel
from casejax.training.plan import plan
from casejax.training.skipgram import skip_gram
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


def counted(prepared, table):
    (counts,), names = prepared.counts([table]).values(), prepared.vocabulary
    cells = zip(np.repeat(counts.keys, counts.answers.lengths), counts.answers.items, counts.counts, strict=True)
    return {(names.words[key], names.answers[answer]): count for key, answer, count in cells}


def test_cooccurrence_counts_worked_out_on_paper(tmp_path):
    posts = [("Use python with django. Python is slow.", ["django"]), ("Is ruby like python?", ["ruby", "python"])]
    found = counted(prepare(corpus(tmp_path, posts)), "posts.entities")
    assert found == {("django", "python"): 2, ("python", "django"): 1, ("ruby", "python"): 1, ("python", "ruby"): 1}


def test_the_papers_table_counts_under_tags_alone_and_a_tag_with_itself(tmp_path):
    posts = [("Use python with django. Django is not rails.", ["django"]), ("No tags: ruby has rails.", [])]
    found = counted(
        prepare(corpus(tmp_path, [*posts, ("", []), ("hello", ["python", "ruby", "rails"])])), "posts.context"
    )
    tagged = {("django", "python"): 1, ("django", "django"): 2, ("django", "rails"): 1}
    assert found == tagged | {("ruby", "rails"): 1, ("rails", "ruby"): 1}


def test_only_the_papers_prior_keeps_the_diagonal_of_an_outside_table(tmp_path):
    (tmp_path / "related.csv").write_text("context,answer,count\nruby,ruby,9\nruby,rails,4\n")
    prepared = prepare(corpus(tmp_path, [("ruby has rails", ["ruby", "rails"])], counts=("related.csv",)))
    assert counted(prepared, "outside.0") == {("ruby", "rails"): 4}
    assert counted(prepared, "outside.all") == {("ruby", "ruby"): 9, ("ruby", "rails"): 4}


def test_candidates_are_tags_and_defined_names_as_spelt_less_function_words(tmp_path):
    posts = [("The VPN's login can fail.", ["VPN", "can", "s", "the", "Single Sign-On"])]
    prepared = prepare(corpus(tmp_path, posts, {"Service Desk": "Where tickets go."}))
    assert prepared.vocabulary.answers == ["Service Desk", "Single Sign-On", "VPN"]


def test_questions_start_at_the_fifth_word_not_counting_guidance(tmp_path):
    definitions = {
        "mqtt": "For questions about MQTT, a small protocol over wifi.",
        "wifi": "Wifi can carry mqtt and wifi.",
    }
    assert all_questions(prepare(corpus(tmp_path, [("mqtt over wifi", ["mqtt", "wifi"])], definitions))) == 2


def test_nothing_of_a_held_out_tag_or_thread_is_trained_on(toy):
    prepared = plan(settings_for(toy, "cc")).prepared
    heads = {split: {question.tags[0] for question in prepared.questions[split]} for split in ("dev", "test")}
    trained = {prepared.vocabulary.words[tag] for tag in prepared.clozes.tags[prepared.size("posts") :, 0]}
    assert all(heads.values())
    assert not (heads["dev"] & heads["test"] or trained & (heads["dev"] | heads["test"]))
    made = prepared.summary.made
    assert made["definitions read as posts"] == 0
    assert made["train posts"] + made["dev posts"] + made["test posts"] == 700
    assert (
        sum(made[f"{split} clozes from posts"] for split in ("train", "dev", "test")) == 700 * 4 - made[UNSCORED_CLOZES]
    )
    assert made["dev posts"] % 2 == made["test posts"] % 2 == 0, "each thread has two posts"


def test_folds_test_every_question_once(toy):
    folds = [plan(settings_for(toy | {"folds": 3, "fold": fold}, "cc")).prepared for fold in range(3)]
    tested = [question.uid for fold in folds for question in fold.questions["test"]]
    assert len(tested) == len(set(tested)) == all_questions(folds[0]) == 240


def test_the_seed_does_not_change_prepared_data(toy):
    assert len({plan(settings_for(toy, "bigru", seed=seed)).prepared.folder for seed in (0, 1)}) == 1


def test_data_is_reused_until_its_inputs_or_settings_change(tmp_path):
    data = corpus(tmp_path, [("ruby or python", ["ruby", "python"])])
    first = prepare(data)
    assert prepare(data).folder == first.folder
    assert isinstance(first.clozes.tokens.base, np.memmap)
    assert prepare(DataConfig(root=data.root, posts=data.posts, words=9)).folder != first.folder
    os.utime(tmp_path / "posts.jsonl", (0, 0))
    assert prepare(data).folder == first.folder
    corpus(tmp_path, [("python or ruby", ["ruby", "python"])])
    os.utime(tmp_path / "posts.jsonl", (0, 0))
    assert prepare(data).summary.checksum != first.summary.checksum, "it has the same size and time"


def test_a_renamed_link_is_other_data(tmp_path):
    (tmp_path / "source.py").write_text('def alpha():\n    """Sum.\n\n    It calls beta and gamma."""')
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "beta.py").symlink_to(tmp_path / "source.py")
    data = DataConfig(root=str(tmp_path), docstrings=("package",))
    assert prepare(data).vocabulary.answers == ["alpha", "beta"]
    (tmp_path / "package" / "beta.py").rename(tmp_path / "package" / "gamma.py")
    assert prepare(data).vocabulary.answers == ["alpha", "gamma"]


@pytest.mark.parametrize("pattern", ["tokens.npy", "summary.json", "keys.*/keys.npy", "table.*/counts.npz"])
def test_a_truncated_file_in_the_cache_is_made_again(tmp_path, pattern):
    data = corpus(tmp_path, [("ruby or python", ["ruby", "python"])])
    expected = counted(prepare(data), "posts.context")
    (path,) = prepare(data).folder.glob(pattern)
    whole = path.read_bytes()
    path.write_bytes(whole[:20])
    assert counted(prepare(data), "posts.context") == expected
    assert path.read_bytes() == whole


def test_any_number_of_workers_or_of_concurrent_runs_prepare_the_same_data(toy, tmp_path):
    data = DataConfig(**toy, words=1234)
    with parallel.processes(2) as map_parts:
        build(data, True, tmp_path / "two", map_parts)
    with parallel.threads(3) as map_runs:
        checksums = {prepared.summary.checksum for prepared in map_runs(prepare, [data] * 3)}
    assert checksums == {Prepared(tmp_path / "two").summary.checksum}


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
    prepared = plan(settings_for(toy, "cc")).prepared
    vectors = skip_gram(prepared, 8)[[prepared.vocabulary.numbers[word.lower()] for word in LANGUAGES + DATABASES]]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T - 2 * np.eye(10)).argmax(1)
    assert (nearest < 6).tolist() == [True] * 6 + [False] * 4


def test_an_acronym_has_a_letter_for_each_part_of_the_tokens_before_the_blank(tmp_path):
    vocabulary = prepare(corpus(tmp_path, [("vpn and mail", ["vpn", "mail"])])).vocabulary
    texts = ["the windows-identity foundation ___", "a b ___", "a-b-c-d-e ___", "___"]
    keys = acronyms(to_context([Question(text, ()) for text in texts], vocabulary))
    expected = [["wif", "twif"], ["ab"], [], []]
    assert [row[row > 0].tolist() for row in keys] == [[*map(letters_key, names)] for names in expected]
