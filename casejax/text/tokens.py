"""Text to lower-case tokens."""

import re
import unicodedata

from casejax.errors import InputError

# Combining marks are not `\w`, yet Hebrew, Arabic, Indic and Thai words are spelt with them.
_LETTER = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0e4e]"
_TOKEN = re.compile(rf"(?:(?<![\w.])\.)?{_LETTER}+(?:[.-]{_LETTER}+|\+\+\d*|#\d*(?!\w)|\+(?!\w))*|[.:?!,;()]")
# An address ends before the punctuation that follows it, and before text in a script that has no spaces.
_PATH = r"""[^<>"\u3000-\uffff]*[^<>"\u3000-\uffff.,;:!?)']"""
_ADDRESS = re.compile(
    rf"(?<![a-z0-9+])[a-z][a-z0-9+]*+://(?=[\w/]){_PATH}"
    rf"|(?<![\w.-])(?:www\.(?=\w){_PATH}|(?:[\w-]++\.)++(?:com|org|edu|gov)/(?:{_PATH})?)"
    r"|(?<![\w.+-])[\w.+-]++@(?:[\w-]++\.)+[a-z]{2,}+",
    re.IGNORECASE,
)
_BETWEEN_SENTENCES = re.compile(r"\n|(?<=[.?!])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.) +")
_TYPOGRAPHY = str.maketrans({"\u2010": "-", "\u00ad": None, "\u200b": None, "\ufeff": None})

FIRST_RULES, NEWEST_RULES = 1, 2
"""Versions of the rules for tokens and mentions. A vocabulary keeps its version, and so a run its answers.

Version 2 drops addresses, finds mentions in compounds such as "Python-based", and lowers "İ" to "i".
"""

LONGEST_NAME = 200
"""The most characters in a tag, a candidate or any other entity's name."""

BREAKS = frozenset(",;()")
"""Tokens that no mention spans. They are dropped once mentions are found, as in QUASAR-S."""
SENTENCE_ENDS = frozenset(".?!")
ABBREVIATIONS = frozenset({"e.g", "i.e", "eg", "ie", "vs", "cf"})
PUNCTUATION = BREAKS | SENTENCE_ENDS | {":"}

split_tokens = _TOKEN.findall
"""The tokens of normalised text."""
written_sentences = _BETWEEN_SENTENCES.split
"""A post's sentences as they were written, for showing."""


def normalize(text: str, rules: int = NEWEST_RULES) -> str:
    """Lower case, in plain characters."""
    if not text.isascii():
        # Symbols go first: normalising would turn a trade mark sign into the letters "tm".
        text = unicodedata.normalize("NFKC", text.replace("\u2122", " ")).translate(_TYPOGRAPHY)
        if rules > FIRST_RULES:
            # Python lowers the Turkish capital to an i with a second dot.
            return text.lower().replace("i\u0307", "i")
    return text.lower()


def without_addresses(run: str) -> str:
    """The parts of a web or mail address are no words: `example.org/python` says nothing of Python."""
    return _ADDRESS.sub(" ", run) if "/" in run or "@" in run or "www." in run.lower() else run


def tokenize(text: str, rules: int = NEWEST_RULES) -> list[str]:
    """Words and punctuation. Names such as `c++`, `c#`, `.net`, `node.js` and `php-5.6` stay whole."""
    return split_tokens(normalize(text, rules))


def slug(name: str, rules: int = NEWEST_RULES) -> str:
    """The one token that stands for a name: "Ruby on Rails" is `ruby-on-rails`."""
    if name.isascii() and name.isalnum():
        return name.lower()
    return "-".join([token for token in tokenize(name, rules) if token not in PUNCTUATION]) or name.strip()


def check_name(name: str, place: str) -> str:
    """Refuses a name over the limit. A lexicon holds each beginning of a name, so its size grows with the square."""
    if len(name) > LONGEST_NAME:
        raise InputError(
            f"{place}: the name {name[:40]!r}... has {len(name):,} characters, and the limit is {LONGEST_NAME}: "
            "shorten it, or check that it is not running text"
        )
    return name
