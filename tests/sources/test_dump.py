import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from casejax.errors import InputError
from casejax.sources import files, xml_rows
from casejax.sources.spool import read_part
from tests.sources.writers import delimited, pack

POSTS = [
    'Id="1" PostTypeId="1" Title="A &lt;div&gt;" Body="&lt;p&gt;Ca&#x0E;f&#x00;é&lt;/p&gt;" Tags="&lt;b&gt;&lt;a&gt;"',
    'Id="2" PostTypeId="2" ParentId="1" Body="&lt;p&gt;Yes&lt;/p&gt;&#xA;&lt;pre&gt;code&lt;/pre&gt;"',
    'Id="3" PostTypeId="1" Title="Gone" Tags="|a|" DeletionDate="2020"',
    'Id="4" PostTypeId="2" ParentId="3" Body="Orphan"',
    'Id="5" PostTypeId="4" Body="A is a letter."',
    'Id="6" PostTypeId="5" Body="A is a letter. More."',
    'Id="7" PostTypeId="4" Body="Of no tag"',
    'Id="8" PostTypeId="4" Body=""',
    'Id="9" PostTypeId="1" Title="Second" Score="3" Tags="|a|"',
]
COMMENTS = ['PostId="2" Text="**Thanks**"', 'PostId="4" Text="Lost"', 'PostId="9" Text="Why?"']
TAGS = ['TagName="a" ExcerptPostId="5" WikiPostId="6"', 'TagName="unused" ExcerptPostId="8"']
EXPECTED = [
    ("1", ("b", "a"), "A <div>\nCafé"),
    ("1", ("b", "a"), "Thanks"),
    ("1", ("b", "a"), "Yes"),
    ("9", ("a",), "Second"),
    ("9", ("a",), "Why?"),
]


def xml(rows, root="posts"):
    lines = "".join(f"  <row {row} />\r\n" for row in rows)
    return f'<?xml version="1.0" encoding="utf-8"?>\r\n<!-- <licence> -->\r\n<{root}>\r\n{lines}</{root}>'


TABLES = {"Posts.xml": xml(POSTS), "Comments.xml": xml(COMMENTS, "comments"), "Tags.xml": xml(TAGS, "tags")}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_row_is_accounted_for(write, read, encoding):
    for name, text in TABLES.items():
        write(f"site/{name}", text.encode(encoding))
    material, posts = read(site="site")
    assert sorted(posts) == EXPECTED
    assert material.definitions == [("a", "A is a letter.")]
    assert dict(material.tags) == {"a": 5, "b": 3, "unused": 0}
    assert material.tally.rows == {
        "Posts.xml: questions": {"kept": 2, "deleted": 1},
        "Posts.xml: answers": {"kept": 1, "no parent": 1},
        "Posts.xml: tag excerpts": {"kept": 1, "no tag": 1, "empty": 1},
        "Posts.xml: other rows": {"tag wiki": 1},
        "Comments.xml": {"kept": 2, "no parent": 1},
        "Tags.xml": {"kept": 2},
    }
    assert sorted(read(site="site", top_threads=1)[1]) == EXPECTED


@settings(derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.permutations(POSTS), st.integers(100, 400))
def test_order_and_piece_size_change_nothing(write, read, monkeypatch, rows, size):
    monkeypatch.setattr(files, "CHUNK_BYTES", size)
    monkeypatch.setattr(xml_rows, "PIECE_BYTES", size)
    write("site/Posts.xml", xml(rows))
    write("site/Comments.xml", TABLES["Comments.xml"])
    material, posts = read(site="site")
    assert sorted(posts) == EXPECTED
    assert material.tally.notes == ["the dump has no Tags.xml, so it gives no tag definitions"]


@pytest.mark.parametrize("site", ["one.7z", "many", "many/so.com-Posts.7z"])
def test_archives_are_read_without_unpacking(tmp_path, read, site):
    pack(tmp_path / "one.7z", {"Users.xml": "x", **TABLES})
    for name, text in TABLES.items():
        pack(tmp_path / "many" / f"so.com-{name[:-4]}.7z", {name: text})
    assert sorted(read(site=site)[1]) == EXPECTED
    assert list(tmp_path.rglob("*.xml")) == []


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:60] + b"xx" + data[62:]])
def test_a_damaged_archive_is_refused(tmp_path, write, read, damage):
    write("s.7z", damage(pack(tmp_path / "s.7z", TABLES).read_bytes()))
    with pytest.raises(InputError, match=r"s\.7z: is cut short, damaged"):
        read(site="s.7z")


def test_a_reader_that_stops_early_lets_the_process_end(tmp_path):
    path = pack(tmp_path / "s.7z", {"Posts.xml": "line\n" * 600_000})
    chunks = f"DumpFile(Path({str(path)!r}), 'Posts.xml').chunks()"
    code = f"from casejax.sources.site import *; chunks = {chunks}; print(next(chunks)[:4])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"line", b"")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (xml(POSTS)[:-30], "line 12: is cut short"),
        (xml(POSTS).removesuffix("</posts>"), "is cut short"),
        ('<!DOCTYPE posts [<!ENTITY a "b">]><posts><row Title="&a;" /></posts>', "has a DOCTYPE"),
        (xml([POSTS[0], 'Title="&a;"']), r"line 5: is not valid XML \(Entity 'a' not defined"),
        (xml(['Id="x"']), "line 4: Id is 'x'"),
        ("<posts><row><row/></row></posts>", "is nested"),
        ("<posts />", "the corpus is empty"),
    ],
)
def test_bad_xml_names_the_cause(write, read, text, message):
    write("site/Posts.xml", text)
    with pytest.raises(InputError, match=message):
        read(site="site")


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(TABLES["Posts.xml"])), st.text('<>&"/ \n!-#;x9', max_size=3))
def test_damaged_xml_gives_posts_or_a_message_naming_the_file(write, read, at, noise):
    write("site/Posts.xml", TABLES["Posts.xml"][:at] + noise + TABLES["Posts.xml"][at + 1 :])
    try:
        assert 1 <= len(read(site="site")[1]) <= 5
    except InputError as error:
        assert "Posts.xml" in str(error)


def test_invented_posts_are_skipped(write, read):
    write("site/Posts.xml", xml([POSTS[-1], 'Id="1000000001" PostTypeId="1" Title="Made up" Tags="|a|"']))
    assert [post.text for post in read(site="site")[1]] == ["Second"]


def test_a_dump_and_its_tables_as_csv_give_the_same_posts(write, read):
    for name, text in TABLES.items():
        rows = [dict(row.attrib) for row in xml_rows.parse_rows(next(xml_rows.split_xml([text], name)))]
        write(name.replace(".xml", ".csv"), delimited([{"Id": str(at)} | row for at, row in enumerate(rows, 1)]))
    posts = read(posts=("Comments.csv", "Posts.csv"))[1]
    assert sorted(post for post in posts if post.tags) == EXPECTED
    assert sorted(post.text for post in posts if not post.tags) == ["Lost", "Orphan"]


def test_a_post_has_its_own_id_and_a_comment_that_of_its_post(write, read):
    question, answer = 'Id="1" PostTypeId="1" Title="Why?"', 'Id="2" PostTypeId="2" ParentId="1" Body="So."'
    write("site/Posts.xml", f"<posts><row {question}/><row {answer}/></posts>")
    write("site/Comments.xml", '<comments><row Id="7" PostId="2" Text="Thanks."/></comments>')
    write("jira.csv", "Issue key,Summary\nOPS-4,No mail\n,No paper\n")
    posts = [post for part in read(site="site", posts=("jira.csv",))[0].parts for post in read_part(part)]
    ids = {"Why?": "1", "So.": "2", "Thanks.": "2", "No mail": "OPS-4", "No paper": "jira.csv:3"}
    assert {post.text: post.id for post in posts} == ids
