"""The ways to write several tags in one cell."""

import ast
import csv
import itertools
import json
import re
import warnings
from collections.abc import Iterable, Iterator

from casejax.errors import InputError
from casejax.sources import limits
from casejax.sources.cells import ITEM, NEXT_COLUMN, Row, RowOrError, to_cell
from casejax.text.tokens import LONGEST_NAME, check_name

_SEPARATED = re.compile(rf"[,;|{ITEM}{NEXT_COLUMN}]|^[<\[]")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_OBJECTS = re.compile(r"""\[?\s*\{\s*(['"])\w+\1\s*:""")
_ROWS_TO_SEE, _CHARACTERS_TO_SEE = 10_000, 16_000_000


def split_tags(cell: str, place: str, by_space: bool = False) -> tuple[str, ...]:
    """The distinct tags of a cell, in order and as they are spelt."""
    if not cell:
        return ()
    distinct = tuple(dict.fromkeys(filter(None, map(str.strip, _split(cell, place, by_space)))))
    if len(distinct) > limits.TAGS_ON_A_POST:
        raise InputError(f"{place}: has {len(distinct):,} tags, and the limit is {limits.TAGS_ON_A_POST:,}")
    if len(cell) > LONGEST_NAME:
        for tag in distinct:
            check_name(tag, place)
    return distinct


def _split(cell: str, place: str, by_space: bool) -> list[str]:
    if NEXT_COLUMN in cell:
        return [tag for column in cell.split(NEXT_COLUMN) for tag in _split(column, place, by_space=False)]
    if cell[0] == ITEM:
        return cell.split(ITEM)
    if cell[0] == "<" and cell[-1] == ">":
        return cell.replace(">", "<").split("<")
    if cell[0] in "[{" and _OBJECTS.match(cell):
        return _names_of_objects(cell, place)
    if cell[0] + cell[-1] in ("[]", "{}", "()"):
        return _printed_list(cell, place)
    for separator in "|,;\n":
        if separator in cell:
            return cell.split(separator)
    return cell.split() if by_space else [cell]


def _printed_list(cell: str, place: str) -> list[str]:
    """A list as Python, NumPy, JSON or PostgreSQL prints it."""
    if cell.startswith('["') and "\\" in cell:
        return _names_of_objects(cell, place)
    if cell[0] == "{" and not cell.startswith("{'"):
        return next(csv.reader([" ".join(cell[1:-1].split())], skipinitialspace=True))
    return [single or double for single, double in _QUOTED.findall(cell)] or re.split(r"[\[\]{}(),]", cell)


def _names_of_objects(cell: str, place: str) -> list[str]:
    """Labels saved whole, as JSON or as Python prints them."""
    try:
        if cell.lstrip("[{ \n").startswith('"'):
            return to_cell(json.loads(cell, strict=False)).split(ITEM)
        with warnings.catch_warnings(action="ignore"):
            # NumPy prints no commas between the items of an array.
            return to_cell(ast.literal_eval(re.sub(r"\}\s+\{", "}, {", cell))).split(ITEM)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        raise InputError(
            f"{place}: the tags {cell[:40]!r} are cut short, or are objects with no 'name': give a list of names"
        ) from None


def spaces_separate_in(cells: list[str]) -> bool:
    """Whether these cells of one column separate tags by spaces.

    One cell cannot tell: "password reset" is one label where other cells have commas, and so is "Password Reset" where
    most such cells have capitals.
    """
    spaced = [cell for cell in cells if " " in cell]
    are_names = 2 * sum(cell != cell.lower() for cell in spaced) > len(spaced)
    return not (are_names or any(map(_SEPARATED.search, cells)))


def spaces_separate[R: (Row, RowOrError)](rows: Iterable[R], column: int) -> tuple[bool, Iterator[R]]:
    """Whether a table separates tags by spaces, to judge by its first rows, and all its rows again."""
    rows = iter(rows)
    first, cells, characters = [], [], 0
    for row in itertools.islice(rows, _ROWS_TO_SEE):
        first.append(row)
        if not isinstance(row[1], InputError):
            cells.append(row[1][column])
            characters += sum(map(len, row[1]))
        if characters > _CHARACTERS_TO_SEE:
            break
    return spaces_separate_in(cells), itertools.chain(first, rows)
