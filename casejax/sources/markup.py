"""Rewrites Jira's and Discourse's markup as Markdown, and disarms what only looks like markup.

No pattern here looks far ahead and then fails, so the time is linear whatever the text.
"""

import re

# Noncharacters, which stand in for these while the parsers run.
_HIDDEN = {"<": "\ufdd0", "_": "\ufdd1", "*": "\ufdd2"}

_FENCED = re.compile(
    r"^[ \t>]*+(?P<fence>`{3,}+|~{3,4}+)(?P<language>[^`~\n]*+)$(?P<code>.*?)"
    r"(?:(?P<end>(?<![`~])(?P=fence)[`~]*+[ \t]*+$)|\Z)",
    re.M | re.S,
)
_TILDES = re.compile(r"~{3,}")
_CODE_SPAN_OR_TAG = re.compile(r"`[^`\n]++`|<(/?)([a-zA-Z][\w:.-]*+|!--|[?!])|(-->)")
_NEVER_CLOSED = frozenset({"br", "hr", "img", "wbr", "source", "col"})
_SELDOM_CLOSED = frozenset({"p", "li", "tr", "td", "th", "dt", "dd", "input"})
_NO_EMPHASIS = re.compile(r"__(?<!\w__)[a-z]++(?:_[a-z]++)*+__|\*(?<=\w\*)(?=\w)")

_JIRA_SIGNS = re.compile(
    r"\{(?:code|noformat|quote|panel|color|[*_])[:}]|\[[~^]|\|(?:https?:|thumbnail!|width=)|\{\{|![\w -]++\.\w{3,4}!"
    r"|\n *+(?:h[1-6]\. |bq\. |\|\|)"
)
_JIRA_CODE = re.compile(r"\{(code|noformat)(:[^{}\n]*+)?\}(.*?)(\{\1\}|\Z)", re.S)
_JIRA_RULES = [
    (re.compile(pattern, re.M), replacement)
    for pattern, replacement in [
        (r"\{(?:quote|panel)(?::[^{}\n]*+)?\}|\\\\(?=\s)", "\n\n"),
        (r"\{(?:color|anchor)(?::[^{}\n]*+)?\}|\{[*_+-]?\}", ""),
        (r"\{\{([^{}`\n]++)\}\}", r"`\1`"),
        (r"!(?<!\w!)(?!\s)[^!|\n.]*+(?:\.[^!|\s.]++)++(?:\|[^!\n]*+)?!|\[[~^][^\[\]\n]++\](?!\()", ""),
        (r"\[([^\[\]|\n]*+)\|[^\[\]\n]++\](?!\()", r"\1"),
        (r"\+(?<!\S\+)(\w[^+\n]*+)\+(?![\w+])", r"\1"),
        (r"^ *+(?:h[1-6]\.|bq\.|[*#-]++) (.*)", r"\n\1\n"),
    ]
]
_JIRA_TABLE_ROW = re.compile(r"^ *+\|.*", re.M)
_JIRA_COMMENT = re.compile(r"\d[\w/.-]++ \d\d?:\d\d(?: [AP]M)?;[^;\n]*+;")

_BBCODE_BLOCK = re.compile(r"\[(quote|code)(=[^\[\]\n]*+)?\](.*?)(\[/\1\]|\Z)", re.S | re.I)
_BBCODE_TAG = re.compile(r"\[/?(?:quote|details|spoiler|url|color|size|[biu])(?:=[^\[\]\n]*+)?\](?!\()", re.I)
_TAG_LINK = re.compile(r"\[(?:meta-)?tag:([^\[\]]++)\]")


def _without_fenced(block: re.Match[str]) -> str:
    is_code = block["end"] or (block["fence"][0] == "`" and len(block["language"].split()) == 1)
    return "" if is_code else block["language"] + block["code"]


def without_fenced_code(text: str) -> str:
    """To Markdown, all after an open fence is code. In a ticket, a lone row of tildes is a rule, and prose follows."""
    if "```" in text or "~~~" in text:
        return _TILDES.sub("", _FENCED.sub(_without_fenced, text))
    return text


def _without_block(block: re.Match[str]) -> str:
    _, options, inside, end = block.groups()
    return "\n\n" if end or options else inside


def from_jira(text: str) -> str:
    """A text with no sign of Jira's markup stays as it is."""
    if comment := _JIRA_COMMENT.match(text):
        text = text[comment.end() :]
    if not _JIRA_SIGNS.search(f"\n{text}"):
        return text
    text = _JIRA_CODE.sub(_without_block, text)
    for pattern, replacement in _JIRA_RULES:
        text = pattern.sub(replacement, text)
    return _JIRA_TABLE_ROW.sub(lambda row: row[0].replace("|", "\n\n"), text)


def from_bbcode(text: str) -> str:
    """A forum's quotation repeats another post, so it goes, like code."""
    return _BBCODE_TAG.sub("", _BBCODE_BLOCK.sub(_without_block, text)) if "[/" in text else text


def _stray_tags(text: str) -> list[int]:
    """Where a `<` starts no element, as in `List<String>` or "put it in <head>": nothing closes it, or opened it."""
    tags = [match for match in _CODE_SPAN_OR_TAG.finditer(text) if match[2] or match[3]]
    first_opened: dict[str, int] = {}
    last_closed: dict[str, int] = {}
    for tag in tags:
        if tag[1] or tag[3]:
            last_closed[(tag[2] or "!--").lower()] = tag.start()
        else:
            first_opened.setdefault(tag[2].lower(), tag.start())
    stray = []
    for tag in (tag for tag in tags if tag[2]):
        name, at = tag[2].lower(), tag.start()
        is_paired = first_opened.get(name, at) < at if tag[1] else last_closed.get(name, at) > at
        needs_no_pair = name in _NEVER_CLOSED or (name in _SELDOM_CLOSED and bool(last_closed))
        if not (is_paired or needs_no_pair):
            stray.append(at)
    return stray


def hide_literals(text: str) -> str:
    """Keeps a stray `<`, the underscores of `__init__` and the star of `2*3` from the parsers."""
    if "<" in text and (stray := _stray_tags(text)):
        starts = [0, *(at + 1 for at in stray)]
        text = _HIDDEN["<"].join(text[start:end] for start, end in zip(starts, [*stray, len(text)], strict=True))
    if "__" in text or "*" in text:
        text = _NO_EMPHASIS.sub(lambda match: match[0].translate(str.maketrans(_HIDDEN)), text)
    return _TAG_LINK.sub(r"\1", text) if "tag:" in text else text


def restore_literals(text: str) -> str:
    for character, stand_in in _HIDDEN.items():
        text = text.replace(stand_in, character)
    return text
