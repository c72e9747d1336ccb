"""What delimited text and a workbook's sheets share: a header somewhere near the top, and rows under it."""

import itertools
from collections.abc import Iterable, Iterator

from casejax.errors import InputError
from casejax.sources.cells import NEXT_COLUMN, RowOrError
from casejax.sources.columns import ColumnFinder

ROWS_ABOVE_HEADER = 30
_ROWS_TO_COMPARE = 10


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _width(row: list[str]) -> int:
    return max((at for at, cell in enumerate(row, 1) if cell.strip()), default=0)


def header_rank(rows: Iterator[list[str]], widest_above: int, finder: ColumnFinder) -> tuple[bool, bool] | None:
    """How much the first of the rows looks like the header, or None if it cannot be. Of equals, take the earliest.

    A title or a row of data may hold a word such as "Description" too. But the rows under a title do not fit it, and a
    row of data is no wider than the line above it.
    """
    header = next(rows, [])
    match = finder.match(tuple(header))
    has_several = len(match.positions) > 1
    if not match.is_enough or (not has_several and widest_above >= max(filled(header), 2)):
        return None
    below = list(itertools.islice(filter(filled, rows), _ROWS_TO_COMPARE))
    width = _width(header)
    fitting = sum(_width(row) <= width and len(row) >= min(width, 2) for row in below)
    return 2 * fitting > len(below), has_several


def rows_under(header: list[str], rows: Iterable[RowOrError], finder: ColumnFinder) -> Iterator[RowOrError]:
    """The shape's cells, from rows as wide as the header. Blank rows and repeats of the header are only counted."""
    places = finder.read_header(tuple(header))
    single = [(place, found[0]) for place, found in places if len(found) == 1]
    repeated = [(place, found) for place, found in places if len(found) > 1]
    blank, outcomes = [""] * len(finder.shape.columns), finder.report.outcomes
    for line, row in rows:
        if isinstance(row, InputError):
            yield line, row
            continue
        cells = blank.copy()
        for place, at in single:
            cells[place] = row[at].strip()
        for place, found in repeated:
            cells[place] = NEXT_COLUMN.join(filter(None, (row[at].strip() for at in found)))
        if row == header:
            outcomes["repeated header"] += 1
        elif cells != blank or filled(row):
            yield line, cells
        else:
            outcomes["empty"] += 1
