"""What counts as prose in HTML, Markdown and plain text: no code blocks, no markup, and one paragraph a line."""

import functools
import html
import re
from typing import Any

from casejax.sources import markup

_BLOCKS = frozenset(
    {"p", "div", "br", "hr", "li", "ul", "ol", "dl", "dt", "dd", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote"}
    | {"table", "thead", "tbody", "tr", "td", "th", "caption", "figure", "figcaption", "details", "summary"}
    | {"html", "body", "section", "article", "header", "footer", "center", "address"}
)
# Discourse puts quotations of other posts, and previews of links, in an aside.
_NOT_PROSE = frozenset({"pre", "script", "style", "head", "svg", "template", "aside"})
_BREAK = "\0"

_FIRST_TAG = re.compile(r"\s*<(!doctype|\w+)[\s/>]", re.I)
_MARKUP_CHARACTER = re.compile(r"[\n<&*_`~\[{!\\]")
_MARKUP_OPENING = re.compile(r"\s*(?:[-+>#|•]|\d+[.)/-]|h\d\.|bq\.)")
_BULLET = re.compile(r"^[ \t]*+•", re.M)
_REFERENCE = re.compile(r"&#?\w{1,32};")


class _ProseCollector:
    """Receives the events of lxml's parser. With no tree, there is no depth at which text is lost."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._not_prose_from: list[int] = []
        self.data = self._pieces.append

    def start(self, tag: str, attributes: Any) -> None:
        if tag in _BLOCKS:
            self._pieces.append(_BREAK)
        elif tag in _NOT_PROSE:
            self._not_prose_from.append(len(self._pieces))

    def end(self, tag: str) -> None:
        if tag in _BLOCKS:
            self._pieces.append(_BREAK)
        elif tag in _NOT_PROSE and self._not_prose_from:
            self._pieces[self._not_prose_from.pop() :] = [_BREAK]

    def close(self) -> str:
        text = "".join(self._pieces)
        self._pieces.clear()
        self._not_prose_from.clear()
        return text


@functools.cache
def _html_parser() -> Any:
    from lxml import etree

    return functools.partial(
        etree.fromstring, parser=etree.HTMLParser(target=_ProseCollector(), encoding="utf-8", huge_tree=True)
    )


@functools.cache
def _markdown_parser() -> Any:
    from pyromark import Markdown, Options

    return Markdown(
        options=Options.ENABLE_TABLES | Options.ENABLE_STRIKETHROUGH | Options.ENABLE_TASKLISTS | Options.ENABLE_GFM
    ).html


def from_title(text: str) -> str:
    """A title or a definition as one line. It may be HTML-escaped, but a literal `<div>` in it is a word."""
    if "&" in text:
        # Only references with their semicolon: the "&copy" of a URL is no copyright sign.
        text = _REFERENCE.sub(lambda reference: html.unescape(reference[0]), text)
    return " ".join(text.split())


def from_html(text: str) -> str:
    words = _html_parser()(text.encode()).split() if text else []
    return "\n".join(filter(None, map(str.strip, " ".join(words).split(_BREAK))))


def _is_plain(text: str) -> bool:
    return not (_MARKUP_CHARACTER.search(text) or _MARKUP_OPENING.match(text))


def from_markdown(text: str) -> str:
    """Plain text is read as Markdown too."""
    if _is_plain(text):
        return " ".join(text.split())
    text = markup.hide_literals(markup.without_fenced_code(text))
    if "•" in text:
        text = _BULLET.sub("- ", text)
    return markup.restore_literals(from_html(_markdown_parser()(text)))


def _is_html(text: str) -> bool:
    """Markdown may open with HTML too, and plain text with the name of an element."""
    first = _FIRST_TAG.match(text)
    if not first:
        return False
    name = first[1].lower()
    if name not in ("p", "br", "hr", "!doctype"):
        is_block = name in _BLOCKS or name in _NOT_PROSE
        if not is_block or f"</{name}" not in text.lower():
            return False
    return "<pre" in text or ("\n```" not in text and (text.rstrip().endswith(">") or "\n\n" not in text))


def from_body(text: str) -> str:
    """A body in HTML, Markdown, Jira's markup or plain text."""
    if text.startswith(("&lt;p&gt;", "&lt;div")) and "&lt;/" in text:
        text = html.unescape(text)
    if _is_html(text):
        return from_html(text)
    if _is_plain(text):
        return " ".join(text.split())
    text = markup.without_fenced_code(text.replace("\r\n", "\n"))
    return from_markdown(markup.from_bbcode(markup.from_jira(text)))
