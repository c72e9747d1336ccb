import gzip
import io
import json
import os
import shutil

import pytest

from casejax.config import DataConfig
from casejax.errors import InputError
from casejax.sources.quasar import read_contexts
from casejax.sources.questions import read_question_rows, read_questions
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
    assert [each.text for _, each in read_question_rows(plain)] == ['[MASK], "they" say', "use ___"]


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


def outcomes(path):
    return [
        (line, str(row).split(": ", 1)[1] if isinstance(row, InputError) else row)
        for line, row in read_question_rows(path, {})
    ]


def test_every_line_of_text_is_a_row(write):
    rows = outcomes(write("q.txt", "Pick a ___.\nno blank\n\nAsk the ___, question, answer\n___ or <mask>\nUse <mask>"))
    assert [line for line, _ in rows] == [1, 2, 4, 5, 6]
    assert [rows[at][1].text for at in (0, 2, 4)] == ["Pick a ___.", "Ask the ___, question, answer", "Use <mask>"]
    assert "has no blank" in rows[1][1]
    assert rows[3][1].text == "___ or <mask>"


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"qestion": "a ___"}', "has no question"),
        ('{"question": null}', "has no question"),
        ("{}", "has no question"),
        ('{"question": "a ___', "not valid JSON"),
        ("hello", "not valid JSON"),
        ("7", "must be an object"),
        ('{"question": "a ___", "tags": [["x"]]}', "'tags' is nested"),
        ('{"question": "a ___", "tags": {"a": 1}}', "'tags' is nested"),
        pytest.param(json.dumps({"question": "a ___", "tags": ["x" * 201]}), "the limit is 200", id="long tag"),
    ],
)
def test_a_bad_line_of_json_spoils_no_other(write, bad, message):
    good = '{"question": "b ___", "tags": ["x"]}'
    rows = outcomes(write("q.jsonl", "\n".join([bad, good, bad, good])))
    assert rows[1::2] == [(2, Question("b ___", ("x",))), (4, Question("b ___", ("x",)))]
    assert [(line, message in error) for line, error in rows[::2]] == [(1, True), (3, True)]


def test_a_bad_row_of_csv_spoils_no_other(write):
    rows = outcomes(write("q.csv", 'question,note\na, b ___,c\n"a" b ___,c\n,only a note\nd ___,\n'))
    assert [(line, row[:15]) for line, row in rows[:3]] == [
        (2, "has 3 cells, bu"),
        (3, "a quotation end"),
        (4, "has no question"),
    ]
    assert rows[3:] == [(5, Question("d ___", ()))]


@pytest.mark.parametrize(
    ("header", "row"), [("", "a ___"), ("", '{"question": "a ___"}'), ("question,tags\n", "a ___,")]
)
def test_standard_input_is_answered_line_by_line(monkeypatch, header, row):
    out, into = os.pipe()
    # Reading ahead then ends the input, and fails the test instead of hanging it.
    os.set_blocking(out, False)
    with os.fdopen(out, "rb") as source, os.fdopen(into, "wb", buffering=0) as sink:
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(source))
        sink.write(header.encode())
        rows = read_question_rows("-", {})
        for line in range(1, 4):
            sink.write(f"{row}\n".encode())
            assert next(rows) == (line + bool(header), Question("a ___", ()))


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
    # One level down, or the corpus would be beside the folders of other tests too.
    shutil.copytree(release, tmp_path / "data/q")
    path = write(f"data/{folder}/qaSentences.tsv.gz", gzip.compress(SENTENCES.encode()))
    material, posts = read(quasar="data/q")
    assert posts == POSTS
    assert material.tally.rows[path.name] == {"kept": 4, "not a sentence": 1, "fewer than four fields": 1}
    assert path in input_files(DataConfig(root=str(tmp_path), quasar="data/q"))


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
