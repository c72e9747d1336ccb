import html
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casejax.sources import prose


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<p>Use <code>a&lt;b&gt;</code>\nnow.</p><pre><code>x = 1\n</code></pre><p>Done</p>", "Use a<b> now.\nDone"),
        ('<ul><li>one</li><li><a href="x" title="a > b">two</a><br>three</li></ul><!-- no -->', "one\ntwo\nthree"),
        ("<p>&amp;lt; and ?a=1&amp;copy=2</p><script>x</script>", "&lt; and ?a=1&copy=2"),
        ("Some <b>bold</b> words<br>here", "Some bold words\nhere"),
        ("# Use C#\nsoft\nwrap\n\n    code\n\n```py\nmore\n\ncode\n```\n- a\n  b\n- c", "Use C#\nsoft wrap\na b\nc"),
        ("See [Go](http://x/a_(b)) ![pic](y.png) and [tag:c++], **now** _please_", "See Go and c++, now please"),
        (
            "Call `a[0](*b*)` or `</div>` in __init__ of my_own_class",
            "Call a[0](*b*) or </div> in __init__ of my_own_class",
        ),
        ("<p>a</p></body></html><p>b</p>", "a\nb"),
        ("&lt;p&gt;Escaped &amp;amp; read&lt;/p&gt;", "Escaped & read"),
        ("a\n\n<details>\n<summary>Log</summary>\n```\ncode\n```\nb\n</details>", "a\nLog\nb"),
        (
            "<div>a</div>\n\n```\ncode\n```\n\n<!-- template -->\n- [x] **b**\n\n| c | d |\n|-|-|\n|e|f|",
            "a\nb\nc\nd\ne\nf",
        ),
        ("Hi\n~~~~\nThe mail is down.", "Hi\nThe mail is down."),
        ("Hi\n~~~~~~~~\nmail\n~~~~~~~~\nBo\n```\nwrote", "Hi\nmail\nBo\nwrote"),
        ("Cut short:\n```python\nimport os", "Cut short:"),
        ("Put it in <head> and <b>now</b> it fails.", "Put it in <head> and now it fails."),
        ("<script> tags fail.\n\n<!-- opens one. So 2*3*4.", "<script> tags fail.\n<!-- opens one. So 2*3*4."),
        ("<pre> keeps spaces", "<pre> keeps spaces"),
        ("h2. Steps\nRun {code:sh}ls{code} and {{my_tool}}.\n{noformat}\nlog\n{noformat}", "Steps\nRun\nand my_tool."),
        ("Ask [~bo] in [the wiki|https://x.org/a] !shot 1.png|width=3! {color:red}+now+{color}", "Ask in the wiki now"),
        ("{panel:title=T}\n# C++ or C++\n** b\n{panel}\n||c||d||\n|e|f|", "C++ or C++\nb\nc\nd\ne\nf"),
        ("Only [~13k posts](http://x.org) [a|b](y)", "Only ~13k posts a|b"),
        ("The {code} macro fails.", "The macro fails."),
        ('[quote="al, post:1"]\nOld\n[/quote]\nNew [code]x[/code] [details=More]text[/details]', "New\ntext"),
        ('<aside class="quote"><blockquote>Old</blockquote></aside><p>New</p>', "New"),
        ("List<String> is 2 * 3 * 4 < 30", "List<String> is 2 * 3 * 4 < 30"),
    ],
)
def test_bodies_become_prose(body, expected):
    assert prose.from_body(body) == expected


def test_titles_are_unescaped_but_never_stripped():
    assert prose.from_title("Centre a <div> &amp;\n&quot;span&quot;") == 'Centre a <div> & "span"'


MARKUP = [
    "<pre>",
    "<div>",
    '<a "',
    "<!--",
    "`",
    "[a](",
    "*a ",
    "_a ",
    "```a\n",
    "~~~\n",
    "&",
    "{code}",
    "{code:",
    "{{",
    "[a|",
]
MARKUP += ["!a.", " +a", "[quote]", "[/b]", "h1. ", "||", "__a", "</b>", "-->", "\n", "\n\n", " ", "word"]


@pytest.mark.parametrize("unit", MARKUP)
def test_markup_that_never_closes_takes_linear_time(unit):
    began = time.process_time()
    assert prose.from_body("word {{a}} [/b]\n\n" + unit * 30_000).startswith("word")
    assert prose.from_html("<p>word</p>" + unit * 30_000).startswith("word")
    assert time.process_time() - began < 2


def test_no_depth_of_html_loses_text():
    assert prose.from_body("<p>" + "<font>" * 5000 + "end</p>") == "end"


@settings(max_examples=300)
@given(st.lists(st.sampled_from(MARKUP), max_size=12))
def test_any_markup_gives_clean_lines_and_keeps_the_text_before_it(pieces):
    lines = prose.from_body("Start\n\n" + "".join(pieces)).split("\n")
    assert lines[0] == "Start"
    assert all(line and line == " ".join(line.split()) and line.isprintable() for line in lines)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab<>&;#*`'\" \né", max_size=20), max_size=4))
def test_escaped_paragraphs_come_back(paragraphs):
    body = "".join(f"<p>{html.escape(text)}</p>\n<pre>{html.escape(text)}</pre>" for text in paragraphs)
    assert prose.from_body(body).splitlines() == [" ".join(text.split()) for text in paragraphs if text.strip()]
