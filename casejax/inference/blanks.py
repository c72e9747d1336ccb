"""Several blanks in one text. The model fills one at a time, so the surest goes first, and the others read it."""

from collections.abc import Callable

from casejax.inference.answers import Answers
from casejax.text.blank import BLANK, split_at_blanks

_UNFILLED = "qzx"
"""A word that no model knows stands in each other blank until that is filled."""


def fill_surest_first(text: str, fill: Callable[[str], Answers]) -> list[Answers]:
    """The answers for each blank, in the order of the text. `fill` answers a text that has one blank."""
    pieces = split_at_blanks(text)
    if len(pieces) == 2:
        return [fill(text)]
    blanks = range(len(pieces) - 1)
    filled: dict[int, Answers] = {}

    def asking(asked: int) -> str:
        words = [filled[blank][0].answer if blank in filled else _UNFILLED for blank in blanks]
        words[asked] = BLANK
        return pieces[0] + "".join(f" {word} {piece}" for word, piece in zip(words, pieces[1:], strict=True))

    while len(filled) < len(blanks):
        found = {blank: fill(asking(blank)) for blank in blanks if blank not in filled}
        surest = max(found, key=lambda blank: found[blank][0].probability)
        filled[surest] = found[surest]
    return [filled[blank] for blank in blanks]
