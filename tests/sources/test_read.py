import json
import multiprocessing
import operator
from concurrent.futures import ProcessPoolExecutor

import pytest

from casejax.config import DataConfig
from casejax.errors import InputError
from casejax.sources import spool
from casejax.sources.read import input_files
from casejax.sources.tags import spaces_separate


def test_tables_share_threads_and_repeats_go(write, read):
    rows = [
        {"id": 4, "tags": ["C#", 2048], "title": "A &amp; B", "body": "<p>One</p>"},
        {"id": 4, "tags": ["C#"], "body": "An answer"},
        {"id": 9, "tags": ["go"], "title": "Twice"},
        {"id": None, "body": "<pre>code</pre>"},
    ]
    write("posts.jsonl", "\n".join(map(json.dumps, rows)))
    write("titles.csv", "Id,Title\n1,Twice\n4.0,Again\n")
    material, posts = read(posts=("titles.csv", "posts.jsonl"))
    assert posts == [
        ("4", ("C#", "2048"), "Again"),
        ("4", ("C#", "2048"), "A & B\nOne"),
        ("4", ("C#",), "An answer"),
        ("9", ("go",), "Twice"),
    ]
    assert material.tags == {"C#": 3, "2048": 2, "go": 1}
    assert material.tally.rows == {
        "titles.csv": {"kept": 1, "repeated text": 1},
        "posts.jsonl": {"kept": 3, "no prose": 1},
    }
    assert (material.questions, material.candidates) == ({}, None)


def test_tickets_with_a_glossary(write, read):
    write("tickets.csv", 'Key,Description,Labels,Name\nT-1,No login,"password reset, VPN",Al\nT-2,Slow,wi fi,Bo\n')
    write("glossary.csv", "Name,Definition\nVPN,A tunnel.\nVPN,A tunnel.\nSSO,\n")
    columns = {"text": "Description", "Labels": "tags", "tag": "Name"}
    material, posts = read(posts=("tickets.csv",), definitions="glossary.csv", columns=columns)
    assert [post[1:] for post in posts] == [(("password reset", "VPN"), "No login"), (("wi fi",), "Slow")]
    assert material.definitions == [("VPN", "A tunnel.")]
    assert material.tally.rows["glossary.csv"] == {"kept": 1, "repeated": 1, "no text": 1}


@pytest.mark.parametrize(("cell", "tags"), [("java spring", ("java", "spring")), ("Sign In", ("Sign In",))])
def test_spaces_separate_only_lower_case_tags(write, read, cell, tags):
    write("t.csv", f"text,tags\nHello,{cell}\n")
    assert read(posts=("t.csv",))[1][0].tags == tags


def test_candidates_synonyms_and_counts(write, read):
    write("t.csv", "text\nHello, you\n")
    write("c.txt", "Java\n\n nan \nJava\n")
    write("s.csv", "alias,tag\njs,javascript\njs,json\n")
    write("n.csv", 'context,answer,count\na,b,"1,200"\nb,null,3.0\na,a,1E+2\n')
    material, posts = read(posts=("t.csv",), candidates="c.txt", synonyms="s.csv", counts=("n.csv",))
    assert posts[0].text == "Hello, you"
    assert (material.candidates, material.synonyms) == (["Java", "nan"], {"js": "javascript"})
    names, *arrays = material.counts[0]
    assert (names, [each.tolist() for each in arrays]) == (["a", "b", "null"], [[0, 1, 0], [1, 2, 0], [1200, 3, 100]])


@pytest.mark.parametrize(("score", "kept"), [("score", ["b", "b2", "c", "d"]), ("other", ["a", "c", "d"])])
def test_top_threads_go_by_score_or_else_by_order(write, read, score, kept):
    write("t.csv", f"id,{score},tags,text\n9,1,x,a\n2,5,x,b\n2,0,x,b2\n3,-2,x|y,c\n4,0,,d\n")
    material, posts = read(posts=("t.csv",), top_threads=1)
    assert [post.text for post in posts] == kept
    assert material.tally.rows["t.csv"]["not among its tags' top threads"] == 5 - len(kept)


def test_workers_and_row_order_change_nothing(write, read, monkeypatch):
    monkeypatch.setattr(spool, "PART_CHARACTERS", 200)
    rows = [f"{row % 11 or ''},t{row % 7}|u{row % 3},text {row % 40}\n" for row in range(100)]
    write("a.csv", "id,tags,text\n" + "".join(rows))
    write("b.csv", "id,tags,text\n" + "".join(reversed(rows)))
    material, posts = read(posts=("a.csv",))
    assert len(material.parts) > 1
    assert sorted(post.text for post in posts) == sorted(f"text {row}" for row in range(40))
    assert sorted(read(posts=("b.csv",))[1]) == sorted(posts)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert read(pool.map, posts=("a.csv",))[1] == posts


def test_input_files_lists_all_that_is_read(write, tmp_path):
    paths = [write(name, "") for name in ("p.csv", "s.csv", "q/dev.csv", "site/Posts.xml", "code/a.py")]
    keys = {"posts": ("p.csv",), "synonyms": "s.csv", "questions": "q", "site": "site", "docstrings": ("code",)}
    assert sorted(input_files(DataConfig(root=str(tmp_path), **keys))) == sorted(paths)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"posts": ()}, "no corpus is named"),
        ({"synonyms": "gone.csv"}, r"data\.synonyms: .*gone\.csv does not exist"),
        ({"posts": ("empty.csv",)}, "the corpus is empty"),
        ({"posts": ("many.csv",)}, "line 2: has 1,001 tags"),
        ({"counts": ("n.csv",)}, r"line 2: the count '1\.234' is not a whole number"),
        ({"columns": {"tags": "Lables"}}, "no table has a column named 'Lables'"),
        ({"columns": {"txet": "Topics"}}, "neither 'txet' nor 'Topics'"),
        ({"columns": {"text": "Content"}}, "no table has a column named 'Content'"),
        ({"columns": {"alias": "Topics"}}, "no table has a column named 'Topics' to read as 'alias'"),
        ({"top_threads": 0}, "give 1 or more"),
    ],
)
def test_bad_input_names_the_cause(write, read, keys, message):
    write("t.csv", "text,Topics\nHello,a\n")
    write("empty.csv", "text\n")
    write("many.csv", "text,tags\nHello," + "|".join(map(str, range(1001))))
    write("n.csv", "context,answer,count\na,b,1.234\n")
    with pytest.raises(InputError, match=message):
        read(**{"posts": ("t.csv",), **keys})


LONG = "a-" * 100 + "z"


@pytest.mark.parametrize(
    ("keys", "name", "content"),
    [
        ({"posts": ("x.csv",)}, "x.csv", f"text,tags\nHello,b|{LONG}\n"),
        ({"candidates": "x.txt"}, "x.txt", f"b\n{LONG}\n"),
        ({"synonyms": "x.csv"}, "x.csv", f"alias,tag\n{LONG},b\n"),
        ({"definitions": "x.csv"}, "x.csv", f"tag,text\n{LONG},{LONG * 2}\n"),
        ({"counts": ("x.csv",)}, "x.csv", f"context,answer,count\nb,{LONG},1\n"),
        ({"questions": "q"}, "q/dev.csv", f"question,answer\na ___,{LONG}\n"),
    ],
    ids=["tag", "candidate", "synonym", "term", "count", "answer"],
)
def test_names_have_a_limit(write, read, keys, name, content):
    write("t.csv", "text\nHello\n")
    write(name, content.replace("-z", "z"))
    assert read(**{"posts": ("t.csv",), **keys})[1][0].text == "Hello"
    write(name, content)
    with pytest.raises(InputError, match=r"line 2: the name .* has 201 characters, and the limit is 200"):
        read(**{"posts": ("t.csv",), **keys})


def test_only_so_much_text_is_held_to_judge_the_tags():
    rows = iter([(1, ["a" * 1_000_000, "x y"])] * 100)
    by_space, again = spaces_separate(rows, 1)
    assert by_space
    assert operator.length_hint(rows) > 80
    assert len(list(again)) == 100
