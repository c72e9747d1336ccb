"""The ways to write several tags in one cell."""

import itertools
import re
from collections.abc import Iterable, Iterator

from casejax.errors import InputError
from casejax.sources import limits
from casejax.sources.objects import ITEM, Row
from casejax.text.tokens import LONGEST_NAME, check_name

_SEPARATED = re.compile(rf"[,;|{ITEM}]|^[<\[]")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_ROWS_TO_SEE, _CHARACTERS_TO_SEE = 10_000, 16_000_000


def split_tags(cell: str, place: str, by_space: bool = False) -> tuple[str, ...]:
    """The distinct tags of a cell, in order and as they are spelt."""
    if not cell:
        return ()
    if cell[0] == ITEM:
        tags = cell.split(ITEM)
    elif cell[0] == "<" and cell[-1] == ">":
        tags = cell.replace(">", "<").split("<")
    elif cell[0] + cell[-1] in ("[]", "{}", "()"):
        tags = [single or double for single, double in _QUOTED.findall(cell)] or re.split(r"[\[\]{}(),]", cell)
    elif separator := next((each for each in "|,;\n" if each in cell), None):
        tags = cell.split(separator)
    else:
        tags = cell.split() if by_space else [cell]
    distinct = tuple(dict.fromkeys(filter(None, map(str.strip, tags))))
    if len(distinct) > limits.TAGS_ON_A_POST:
        raise InputError(f"{place}: has {len(distinct):,} tags, and the limit is {limits.TAGS_ON_A_POST:,}")
    if len(cell) > LONGEST_NAME:
        for tag in distinct:
            check_name(tag, place)
    return distinct


def spaces_separate(rows: Iterable[Row], column: int) -> tuple[bool, Iterator[Row]]:
    """Whether a table separates tags by spaces, and its rows again.

    One cell cannot tell: "password reset" is one label where other cells have commas, and so is "Password Reset" where
    most such cells have capitals.
    """
    rows = iter(rows)
    first, characters = [], 0
    for row in itertools.islice(rows, _ROWS_TO_SEE):
        first.append(row)
        characters += sum(map(len, row[1]))
        if characters > _CHARACTERS_TO_SEE:
            break
    cells = [row[column] for _, row in first]
    spaced = [cell for cell in cells if " " in cell]
    names = 2 * sum(cell != cell.lower() for cell in spaced) > len(spaced)
    return not (names or any(map(_SEPARATED.search, cells))), itertools.chain(first, rows)
