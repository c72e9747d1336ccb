"""The same two posts as each product exports them, read with no mapping of columns."""

import csv
import gzip
import html
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from casejax.cli.main import run
from tests.sources.writers import delimited, parquet, workbook

POSTS = [("No mail", "The vpn drops.", ["vpn", "mail"]), ("Jam", "Paper sticks.", ["printer"])]
EXPECTED = [(tuple(tags), f"{title}\n{body}") for title, body, tags in POSTS]


def rows(make):
    return [make(number, *post) for number, post in enumerate(POSTS, 1)]


def labels(tags):
    return [{"id": 7, "name": tag, "color": "ff0000", "default": False, "description": "Of it"} for tag in tags]


def document(text):
    code = {"type": "codeBlock", "content": [{"type": "text", "text": "ping"}]}
    return {"type": "doc", "content": [{"type": "paragraph", "content": [{"type": "text", "text": text}]}, code]}


JIRA = rows(
    lambda n, title, body, tags: {"id": n, "fields": {"summary": title, "description": document(body), "labels": tags}}
)
ZENDESK = rows(
    lambda n, title, body, tags: {
        "id": n,
        "subject": title,
        "description": body,
        "tags": tags,
        "fields": [{"id": 3}],
        "comments": [{"id": 9, "body": body}],
    }
)
GITHUB = rows(
    lambda n, title, body, tags: {
        "id": n,
        "title": title,
        "body": body,
        "labels": labels(tags),
        "milestone": {"title": "v1"},
    }
)
GRAPHQL = rows(lambda n, title, body, tags: {"node": {"title": title, "body": body, "labels": {"nodes": labels(tags)}}})
EXPORTS = {
    "jira.csv": "Summary,Issue key,Issue id,Parent id,Project description,Labels,Labels,Description,Comment\n"
    'No mail,A-1,11,,Ours,vpn,mail,"The vpn drops.\n{code}ping{code}",Seen\n'
    "Jam,A-2,12,11,Ours,printer,,Paper sticks.,\n",
    "jira.json": json.dumps({"total": 2, "issues": JIRA}),
    "zendesk.csv": "Ticket ID,Ticket subject,Description,Tags\n"
    "1,No mail,The vpn drops.,vpn mail\n2,Jam,Paper sticks.,printer\n",
    "zendesk.json": json.dumps({"groups": [{"id": 1, "description": "Desk"}], "tickets": ZENDESK, "next_page": None}),
    "zendesk-lines.json": "\n".join(map(json.dumps, ZENDESK)),
    "titled.json": json.dumps({"title": "Our export", "results": ZENDESK}, indent=1),
    "github.json": json.dumps(GITHUB),
    "github-pages.json": json.dumps([GITHUB[:1], GITHUB[1:]]),
    "github.csv": delimited(GITHUB),
    "github.parquet": parquet(GITHUB),
    "graphql.json": json.dumps({"data": {"repository": {"issues": {"edges": GRAPHQL}}}}),
    "flattened.csv": "title,body,labels/0/name,labels/0/color,labels/1/name\n"
    "No mail,The vpn drops.,vpn,ff0000,mail\nJam,Paper sticks.,printer,ff0000,\n",
    "numbered.xlsx": workbook(
        {"All": [["Subject", "Body", "Tag 2", "Tag 1"], *rows(lambda n, title, body, tags: [title, body, *tags[::-1]])]}
    ),
    "discourse.csv": "id,topic_id,title,raw,tag_names\n"
    '5,1,No mail,The vpn drops.,"{vpn,mail}"\n6,2,Jam,Paper sticks.,{printer}\n',
    "a-row-for-each-tag.csv": "Id,Title,Body,TagName\n1,No mail,The vpn drops.,vpn\n1,No mail,The vpn drops.,mail\n"
    "2,Jam,Paper sticks.,printer\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_untouched_export(write, read, name):
    write(name, EXPORTS[name])
    assert [post[1:] for post in read(posts=(name,))[1]] == EXPECTED


def test_a_discourse_topic(write, read):
    replies = [
        {"id": 8 + n, "topic_id": 9, "post_number": n, "topic_title": "Jam", "cooked": f"<p>Post {n}</p>"}
        for n in (1, 2)
    ]
    write("t.json", json.dumps({"post_stream": {"posts": replies}, "id": 9, "title": "Jam", "tags": ["printer"]}))
    assert read(posts=("t.json",))[1] == [("9", ("printer",), text) for text in ("Jam", "Jam\nPost 1", "Post 2")]


def test_questions_answers_comments_and_tags_are_joined_by_id(write, read):
    write("comments.csv", "Id,PostId,Text\n1,3,On the answer\n3,2,On the question\n")
    write("answers.csv", "Id,ParentId,Body\n3,1.0,Answer\n4,3,Reply\n5,6,Ring\n6,5,Round\n")
    write("questions.csv", "Id,ParentId,Title\n1,NA,First\n2,NULL,Second\n")
    write("tags.csv", "Id,Tag\n1,vpn\n2,paper jam\n1,mail\n")
    material, posts = read(posts=("comments.csv", "answers.csv", "questions.csv", "tags.csv"))
    assert {post.text: post[:2] for post in posts if post.tags} == {
        **dict.fromkeys(["First", "Answer", "Reply", "On the answer"], ("1", ("vpn", "mail"))),
        **dict.fromkeys(["Second", "On the question"], ("2", ("paper jam",))),
    }
    assert material.tally.rows["tags.csv"] == {"kept": 3}


def test_unrelated_files_that_number_their_rows_alike_keep_their_tags_apart(write, read):
    write("a.csv", "id,parent_id,text,tags\n1,,A,x\n2,,B,y\n3,1,Reply to A,\n")
    write("b.csv", "id,parent_id,text,tags\n1,,C,z\n2,,D,\n")
    tags = {post.text: post.tags for post in read(posts=("a.csv", "b.csv"))[1]}
    assert tags == {"A": ("x",), "B": ("y",), "Reply to A": ("x",), "C": ("z",), "D": ()}


def test_a_rows_own_tags_come_before_its_threads(write, read):
    write("t.csv", "id,parent_id,text,tags\n1,,Question,b\n2,1,Answer,c\n")
    write("tags.csv", "id,tag\n1,a\n")
    write("last-page.json", '{"items": [], "has_more": false}')
    posts = read(posts=("t.csv", "tags.csv", "last-page.json"))[1]
    assert [post.tags for post in posts] == [("b", "a"), ("c", "b", "a")]


def test_jiras_comments_can_be_mapped(write, read):
    write(
        "j.csv", "Summary,Description,Comment,Comment\nJam,Stuck,02/Jan/24 9:05 AM;bo;Seen,03/Jan/24 10:00;al;Fixed\n"
    )
    posts = read(posts=("j.csv",), columns={"body": "Description", "text": "Comment"})[1]
    assert posts[0].text == "Jam\nStuck\nSeen\nFixed"


WORDS = st.lists(
    st.sampled_from(["café", "c++", "title", "tags,", "a;b", '"so"', "it’s", "x|y", "null"]), min_size=1, max_size=5
).map(" ".join)
TAGS = st.lists(st.sampled_from(["c#", "nan", "2048", "4.10", "kölsch", "node.js"]), max_size=3, unique=True)
TAG_FORMS = [
    ", ".join,
    " ".join,
    "|".join,
    repr,
    json.dumps,
    lambda tags: "".join(f"<{tag}>" for tag in tags),
    lambda tags: repr(labels(tags)),
]


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(WORDS, WORDS, TAGS), min_size=1, max_size=5, unique_by=lambda post: post[:2]),
    st.sampled_from(TAG_FORMS),
    st.sampled_from(["{}", "<p>{}</p>\n<pre>code</pre>", "{}\n\n```\ncode\n```", "{}\n{{code}}\ncode\n{{code}}"]),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "Export of May\n\n", "Title,Export,\n,,\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_posts_come_back_from_every_format(
    write, read, posts, tag_form, body_form, delimiter, encoding, above, quoting
):
    lists = [
        {"title": f"T {title}", "body": body_form.format(html.escape(body)), "tags": tags}
        for title, body, tags in posts
    ]
    flat = [row | {"tags": tag_form(row["tags"])} for row in lists]
    files = {
        "t.csv": (above + delimited(flat, delimiter=delimiter, quoting=quoting)).encode(encoding),
        "t.jsonl.gz": gzip.compress("\n".join(json.dumps(row, ensure_ascii=False) for row in lists).encode(encoding)),
        "t.json": json.dumps({"found": flat}, indent=1),
        "t.parquet": parquet(lists),
        "t.xlsx": workbook({"Posts": [list(flat[0]), *(list(row.values()) for row in flat)]}),
    }
    for name, content in files.items():
        write(name, content)
        assert [post[1:] for post in read(posts=(name,))[1]] == [
            (tuple(tags), f"T {title}\n{body}") for title, body, tags in posts
        ]


def test_prepare_shows_how_it_read_each_file(write, capsys):
    tickets = "".join(f"Case {n},Open,vpn,mail,The vpn drops mail number {n}.\n" for n in range(300))
    path = str(write("t.csv", "Summary,Status,Labels,Labels,Description\n" + tickets))
    run(["prepare", "--data.posts", path, "--model.name", "cc", "--data.terms", "0"])
    shown = " ".join(capsys.readouterr().out.split())
    assert "used Summary as title; Description as body; Labels, Labels as tags ignored Status" in shown
    assert "sentence The vpn drops mail number 0. tags: vpn, mail; mentions: vpn, mail" in shown
    run(["prepare", "--json", "--data.posts", path, "--model.name", "cc", "--data.terms", "0"])
    report = json.loads(capsys.readouterr().out)
    assert report["rows"] == {path: {"kept": 300}}
    assert report["samples"][path][0]["mentions"] == ["vpn", "mail"]
