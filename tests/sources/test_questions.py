import gzip
import json

import pytest

from casejax.config import DataConfig
from casejax.errors import InputError
from casejax.sources.quasar import read_contexts
from casejax.sources.questions import read_questions
from casejax.sources.read import input_files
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


SENTENCES = (
    'sent\t7q7s0\tjava jpa\t"one\nsent\t7q7s1\tjava jpa\ttwo\ncode\t7q7s2\tjava\tx\nsent\t7s3\tshort\n'
    "sent\t7a9c2s0\tjava jpa\tthree\nsent\t8s0\t\tfour\n"
)
POSTS = [("7", ("java", "jpa"), '"one\ntwo'), ("7", ("java", "jpa"), "three"), ("8", (), "four")]


def test_contexts_are_never_posts(release, write, read):
    with pytest.raises(InputError, match=r"no qaSentences\.tsv in .* curtis\.ml\.cmu\.edu/gnat/software"):
        read(quasar="q")
    write("t.csv", "text\nHello\n")
    material, posts = read(quasar="q", posts=("t.csv",))
    assert [post.text for post in posts] == ["Hello"]
    assert (material.candidates, material.questions["dev"]) == (["java"], [QUESTION])
    assert next(read_contexts(release, "short", "dev")) == ("jpa@java@3", ["best", "shared"])
    with pytest.raises(InputError, match="has no contexts/long"):
        read_contexts(release, "long", "dev")


@pytest.mark.parametrize("folder", ["q", "q/scrape", ".", "scrape"])
def test_the_corpus_is_inside_the_release_or_beside_it(release, write, read, tmp_path, folder):
    path = write(f"{folder}/qaSentences.tsv.gz", gzip.compress(SENTENCES.encode()))
    material, posts = read(quasar="q")
    assert posts == POSTS
    assert material.tally.rows[path.name] == {"kept": 4, "not a sentence": 1, "fewer than four fields": 1}
    assert path in input_files(DataConfig(root=str(tmp_path), quasar="q"))


@pytest.mark.parametrize("tags", ["java,jpa", "java;jpa", "<java><jpa>", "java|jpa"])
def test_any_separator_may_stand_between_a_sentences_tags(write, read, tags):
    write("s.tsv", SENTENCES.replace("java jpa", tags))
    assert read(quasar_sentences="s.tsv")[1] == POSTS


def test_a_file_of_thread_tags_adds_to_those_of_the_sentences(release, write, read):
    write("s.tsv", SENTENCES)
    write("t.tsv", "7\torm\t\n7\tjava\n9\t\n8\tgo\n")
    material, posts = read(quasar="q", quasar_sentences="s.tsv", quasar_tags="t.tsv")
    assert [post.tags for post in posts] == [("java", "jpa", "orm"), ("java", "jpa", "orm"), ("go",)]
    assert material.tally.rows["t.tsv"] == {"kept": 3, "empty tag": 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tagsByThread.tsv", "", r"tagsByThread\.tsv: has no tags"),
        ("qaSentences.tsv", "sent\tx7\tjava\tone\n", "line 1: the id 'x7'"),
        ("qaSentences.tsv", "7,java,one\n", "has no sentences"),
    ],
)
def test_a_bad_corpus_names_the_cause(release, write, read, name, content, message):
    write("q/qaSentences.tsv", SENTENCES)
    write(f"q/{name}", content)
    with pytest.raises(InputError, match=message):
        read(quasar="q")
