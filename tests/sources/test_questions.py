import gzip
import json

import pytest

from casejax.errors import InputError
from casejax.sources.quasar import read_contexts
from casejax.sources.questions import read_questions
from casejax.sources.records import Question

QUASAR = {"question": "jpa-2 .0 -- an api -- for @placeholder .", "answer": "java", "uid": "jpa-2.0@java@3"}
QUESTION = Question("an api -- for @placeholder .", ("jpa-2.0",), "java", "jpa-2.0@java@3")


def lines(*rows):
    return gzip.compress("\n".join(map(json.dumps, rows)).encode())


@pytest.fixture
def release(write):
    write("q/candidates.txt", "java\n")
    write("q/questions/dev_questions.json.gz", lines({**QUASAR, "tags": ["yes-answer-long"]}))
    contexts = [
        {"uid": "jpa@java@3", "contexts": [[1, "shared"], [2.5, "best"]]},
        {"uid": "jpa@orm@5", "contexts": [[1, "best"]]},
        {"uid": "orm@java@1", "contexts": [[1, "shared"]]},
    ]
    return write("q/contexts/short/dev_contexts.json.gz", lines(*contexts)).parents[2]


def test_a_table_and_a_plain_list(write):
    table = write("q.csv", 'Question;Answer;Tags\n[MASK]\xa0runs;Node.js;"js, web dev"\n')
    assert list(read_questions(table)) == [Question("[MASK] runs", ("js", "web dev"), "Node.js")]
    plain = write("q.txt", '[MASK], "they" say\n\nuse ___\n')
    assert [each.text for each in read_questions(plain, need_answers=False)] == ['[MASK], "they" say', "use ___"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,answer\na ___,b\nnone,b\n", r"q\.csv, line 3: 'none' has no blank"),
        ("question,answer\n___ and ___,b\n", "line 2: .* has 2 blanks"),
        ("question\na ___\n", "line 2: needs exactly one answer"),
    ],
)
def test_bad_questions_name_their_line(write, content, message):
    with pytest.raises(InputError, match=message):
        list(read_questions(write("q.csv", content)))


@pytest.mark.parametrize("folder", ["q", "q/questions"])
def test_question_folders(release, write, read, folder):
    write("t.csv", "text\nHello\n")
    write("q/questions/train.csv", "question,answer\na ___,b\n")
    expected = {"train": [Question("a ___", (), "b")], "dev": [QUESTION], "test": []}
    assert read(posts=("t.csv",), questions=folder)[0].questions == expected


def test_contexts_are_posts_when_the_release_has_no_corpus(release, read):
    material, posts = read(quasar="q")
    assert [post[1:] for post in posts] == [(("jpa",), "best"), (("jpa", "orm"), "shared")]
    assert material.tally.rows["contexts/short/dev_contexts.json.gz: contexts"] == {"kept": 2, "repeated text": 2}
    assert (material.candidates, material.questions["dev"]) == (["java"], [QUESTION])
    assert next(read_contexts(release, "short", "dev")) == ("jpa@java@3", ["best", "shared"])
    with pytest.raises(InputError, match="has no contexts/long"):
        read_contexts(release, "long", "dev")


def test_the_tagged_corpus(release, write, read):
    write("q/qaSentences.tsv", 'sent\t7_1\t0\t"one\nsent\t7_2\t1\ttwo\ncode\t7\t2\tx\nsent\t8\t0\tthree\n')
    write("q/tagsByThread.tsv", "7\tjava\n9\tgo\n7\tjpa\n")
    material, posts = read(quasar="q")
    assert posts == [("7", ("java", "jpa"), '"one\ntwo'), ("8", (), "three")]
    assert material.tally.rows["qaSentences.tsv"] == {"kept": 3, "not a sentence": 1}


def test_a_trailing_tab_is_no_field_and_a_file_with_no_tags_is_refused(release, write, read):
    write("q/qaSentences.tsv", "sent\t7_1\t0\tone\n")
    write("q/tagsByThread.tsv", "7\tjava\t\n")
    assert read(quasar="q")[1] == [("7", ("java",), "one")]
    write("q/tagsByThread.tsv", "")
    with pytest.raises(InputError, match=r"tagsByThread\.tsv: has no tags"):
        read(quasar="q")
