"""Text to lower-case tokens."""

import re
import unicodedata

from casejax.errors import InputError

# Combining marks are not `\w`, yet Hebrew, Arabic, Indic and Thai words are spelt with them.
_LETTER = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0e4e]"
_TOKEN = re.compile(rf"(?:(?<![\w.])\.)?{_LETTER}+(?:[.-]{_LETTER}+|\+\+\d*|#\d*(?!\w)|\+(?!\w))*|[.:?!,;()]")
_TYPOGRAPHY = str.maketrans({"\u2010": "-", "\u00ad": None, "\u200b": None, "\ufeff": None})

LONGEST_NAME = 200
"""The most characters in a tag, a candidate or any other entity's name."""

BREAKS = frozenset(",;()")
"""Tokens that no mention spans. They are dropped once mentions are found, as in QUASAR-S."""
SENTENCE_ENDS = frozenset(".?!")
ABBREVIATIONS = frozenset({"e.g", "i.e", "eg", "ie", "vs", "cf"})
PUNCTUATION = BREAKS | SENTENCE_ENDS | {":"}


def tokenize(text: str) -> list[str]:
    """Words and punctuation. Names such as `c++`, `c#`, `.net`, `node.js` and `php-5.6` stay whole."""
    if not text.isascii():
        # Symbols go first: normalising would turn a trade mark sign into the letters "tm".
        text = unicodedata.normalize("NFKC", text.replace("\u2122", " ")).translate(_TYPOGRAPHY)
    tokens = []
    for run in text.lower().split():
        if run.isalnum():
            tokens.append(run)
        else:
            tokens += _TOKEN.findall(run)
    return tokens


def slug(name: str) -> str:
    """The one token that stands for a name: "Ruby on Rails" is `ruby-on-rails`."""
    return "-".join([token for token in tokenize(name) if token not in PUNCTUATION]) or name.strip()


def check_name(name: str, place: str) -> str:
    """Refuses a name over the limit. A lexicon holds each beginning of a name, so its size grows with the square."""
    if len(name) > LONGEST_NAME:
        raise InputError(
            f"{place}: the name {name[:40]!r}... has {len(name):,} characters, and the limit is {LONGEST_NAME}: "
            "shorten it, or check that it is not running text"
        )
    return name
