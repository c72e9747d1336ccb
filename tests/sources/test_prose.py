import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casejax.sources import prose


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<p>Use <code>a&lt;b&gt;</code>\nnow.</p><pre><code>x = 1\n</code></pre><p>Done</p>", "Use a<b> now.\nDone"),
        ('<ul><li>one</li><li><a href="x" title="a > b">two</a><br>three</li></ul><!-- no -->', "one\ntwo\nthree"),
        ("<p>&amp;lt; and ?a=1&copy=2</p><script>x</script>", "&lt; and ?a=1&copy=2"),
        ("Some <b>bold</b> words<br>here", "Some bold words\nhere"),
        ("# Use C#\nsoft\nwrap\n\n    code\n\n```py\nmore\n\ncode\n```\n- a\n  b\n- c", "Use C#\nsoft wrap\na b\nc"),
        ("See [Go](http://x/a_(b)) ![pic](y.png) and [tag:c++], **now** _please_", "See Go and c++, now please"),
        (
            "Call `a[0](*b*)` or `</div>` in __init__ of my_own_class",
            "Call a[0](*b*) or </div> in __init__ of my_own_class",
        ),
        ("List<String> is 2 * 3 * 4 < 30", "List<String> is 2 * 3 * 4 < 30"),
    ],
)
def test_bodies_become_prose(body, expected):
    assert prose.from_body(body) == expected


def test_titles_are_unescaped_but_never_stripped():
    assert prose.from_title("Centre a <div> &amp;\n&quot;span&quot;") == 'Centre a <div> & "span"'


@pytest.mark.parametrize("unit", ["<pre>", "<div>", '<a "', "<!--", "`", "[a](", "*a ", "_a ", "```a\n", "&"])
def test_markup_that_never_closes_takes_linear_time(unit):
    assert prose.from_body("word\n\n" + unit * 100_000).startswith("word")
    assert prose.from_html("<p>word</p>" + unit * 100_000).startswith("word")


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab<>&;#*`'\" \né", max_size=20), max_size=4))
def test_escaped_paragraphs_come_back(paragraphs):
    body = "".join(f"<p>{html.escape(text)}</p>\n<pre>{html.escape(text)}</pre>" for text in paragraphs)
    assert prose.from_body(body).splitlines() == [" ".join(text.split()) for text in paragraphs if text.strip()]
