"""HTML, Markdown and plain text to prose: no code blocks, no markup, and one paragraph a line.

Patterns do this several times faster than building a tree. None of them looks far ahead and then fails, so the
time is linear whatever the nesting.
"""

import html
import re

_BLOCKS = "p|div|br|hr|li|ul|ol|dl|dt|dd|h[1-6]|blockquote|table|thead|tbody|tr|td|th|html|body|section|article"
_INLINE = "a|b|i|u|s|em|strong|span|font|code|kbd|tt|sub|sup|img|del|strike"
_ATTRIBUTES = r"""(?:[^<>"]++|"[^"<]*+"|")*+>"""
_NOT_PROSE = re.compile(r"<(?:(pre|script|style|head)(?=[\s>]).*?(?:</\1\s*>|\Z)|!--.*?(?:-->|\Z))", re.I | re.S)
_BLOCK_TAG = re.compile(rf"</?(?:{_BLOCKS})(?=[\s/>]){_ATTRIBUTES}", re.I)
_INLINE_TAG = re.compile(rf"</?(?:{_INLINE})(?=[\s/>]){_ATTRIBUTES}", re.I)
_ANY_TAG = re.compile(rf"<[/!?]?[a-zA-Z]{_ATTRIBUTES}")
_OPENS_AS_HTML = re.compile(rf"\s*<(?:{_BLOCKS}|pre|!doctype)[\s/>]", re.I)
_HOLDS_HTML = re.compile(rf"</(?:{_BLOCKS}|{_INLINE}|pre)>|<br ?/?>|<img |<!--", re.I)
_REFERENCE = re.compile(r"&#?\w{1,32};")
_COMMON_REFERENCES = {"&quot;": '"', "&lt;": "<", "&gt;": ">", "&amp;": "&", "&#39;": "'"}

_FENCED = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)[^`\n]*+$.*?(?:(?<![`~])\1[`~]*+[ \t]*+$|\Z)", re.M | re.S)
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)((?:[^`\n]|\n(?!\n))++)\1")
_LINK = re.compile(r"(!?)\[([^\[\]]*+)\](?:\((?:[^()\s]|\([^()\s]*+\))*+(?: \"[^\"\n]*+\")?\)|\[\d+\])")
_TAG_LINK = re.compile(r"\[(?:meta-)?tag:([^\[\]]++)\]")
_EMPHASIS = re.compile(r"\*(?<![\w*]\*)(\*{0,2})(?![\s*])([^*\n]++)(?<!\s)\*\1|_(?<!\w_)(?!\s)([^_\n]++)_(?!\w)")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,3}[.)])\s+")
_HEADING = re.compile(r"#{1,6}\s+")
_NO_WORDS = re.compile(r"[-=*_~^|:+\s]*$|\[[^\]]+\]:\s*\S+$")
_MARKUP_IN_CODE = str.maketrans({character: f"&#{ord(character)};" for character in "&<*_["})
_BREAK = "\0"


def _character(match: re.Match[str]) -> str:
    return _COMMON_REFERENCES.get(match[0]) or html.unescape(match[0])


def _unescape(text: str) -> str:
    # Only references with their semicolon: the "&copy" of a URL is no copyright sign.
    return _REFERENCE.sub(_character, text) if "&" in text else text


def _lines(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, " ".join(_unescape(text).split()).split(_BREAK))))


def from_title(text: str) -> str:
    """A title or a definition as one line. It may be HTML-escaped, but a literal `<div>` in it is a word."""
    return " ".join(_unescape(text).split())


def _without_blocks(text: str) -> str:
    return _BLOCK_TAG.sub(_BREAK, _NOT_PROSE.sub(_BREAK, text))


def from_html(text: str) -> str:
    return _lines(_ANY_TAG.sub("", _without_blocks(text)))


def _paragraphs(text: str) -> str:
    """Joins soft-wrapped lines, and drops indented code."""
    pieces = []
    after_gap, in_list = False, False
    for line in text.split("\n"):
        words = line.lstrip("> \t").rstrip()
        if _NO_WORDS.match(words):
            pieces.append(_BREAK)
            after_gap = True
        elif after_gap and line.expandtabs(4).startswith(" " * (8 if in_list else 4)):
            continue
        elif heading := _HEADING.match(words):
            pieces.append(_BREAK + words[heading.end() :].removesuffix(" " + heading[0].strip()) + _BREAK)
            after_gap, in_list = True, False
        elif item := _ITEM.match(words):
            pieces.append(_BREAK + words[item.end() :])
            after_gap, in_list = False, True
        else:
            pieces.append(_BREAK + words.replace("|", " ") if words.startswith("|") else words)
            after_gap, in_list = False, in_list and (not after_gap or line[0].isspace())
    return " ".join(pieces)


def from_markdown(text: str) -> str:
    """Plain text is read as Markdown too."""
    if "`" in text or "~~~" in text:
        text = _CODE_SPAN.sub(lambda code: code[2].translate(_MARKUP_IN_CODE), _FENCED.sub("", text))
    if "\n" in text:
        text = _paragraphs(text)
    if "<" in text and _HOLDS_HTML.search(text):
        text = _INLINE_TAG.sub("", _without_blocks(text))
    if "[" in text:
        text = _TAG_LINK.sub(r"\1", _LINK.sub(lambda link: "" if link[1] else link[2], text))
    if "*" in text or "_" in text:
        text = _EMPHASIS.sub(lambda stressed: stressed[2] or stressed[3], text)
    return _lines(text)


def from_body(text: str) -> str:
    """A body in any of the three forms."""
    return from_html(text) if _OPENS_AS_HTML.match(text) else from_markdown(text.replace("\r\n", "\n"))
