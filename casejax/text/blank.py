"""The ways to write a blank."""

import re

from casejax.errors import InputError

BLANK = "___"
ANY_BLANK = re.compile(r"___+|@placeholder|\[(?i:mask)\]|<(?i:mask)>|_(?<![^\W_]_)(?i:blank)_(?![^\W_])")
MOST_BLANKS = 10


def split_at_blanks(text: str) -> list[str]:
    """The text before, between and after its blanks."""
    pieces = ANY_BLANK.split(text)
    if len(pieces) == 1:
        raise InputError(f"{_shown(text)} has no blank: write one as {BLANK}")
    if len(pieces) - 1 > MOST_BLANKS:
        raise InputError(f"{_shown(text)} has {len(pieces) - 1} blanks, and the limit is {MOST_BLANKS}")
    return pieces


def split_at_blank(text: str) -> tuple[str, str]:
    """The text before and after its one blank."""
    pieces = split_at_blanks(text)
    if len(pieces) > 2:
        raise InputError(
            f"{_shown(text)} has {len(pieces) - 1} blanks: write exactly one. "
            "Only `casejax predict` and `Model.fill_blanks` take several"
        )
    return pieces[0], pieces[1]


def _shown(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")
