"""The ways to write a blank."""

import re

from casejax.errors import InputError

BLANK = "___"
ANY_BLANK = re.compile(r"___+|@placeholder|\[(?i:mask)\]|<(?i:mask)>|_(?<![^\W_]_)(?i:blank)_(?![^\W_])")


def split_at_blank(text: str) -> tuple[str, str]:
    """The text before and after its one blank."""
    sides = ANY_BLANK.split(text)
    if len(sides) != 2:
        found = "no blank" if len(sides) == 1 else f"{len(sides) - 1} blanks"
        shown = text if len(text) <= 80 else f"{text[:77]}..."
        raise InputError(f"{shown!r} has {found}: write exactly one, as {BLANK}")
    return sides[0], sides[1]
