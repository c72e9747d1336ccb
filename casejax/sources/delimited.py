"""Rows of CSV or TSV, or of a file with one value a line."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from casejax.errors import InputError
from casejax.sources import limits
from casejax.sources.cells import RowOrError
from casejax.sources.columns import ColumnFinder
from casejax.sources.grid import ROWS_ABOVE_HEADER, filled, header_rank, rows_under
from casejax.text.blank import ANY_BLANK

_DELIMITERS = ",\t;|"
_RAW_CELL = re.compile(r'"(?<![^\t]")[^"\t\n]++"[^"\t\n][^\t\n]*+')
# It ends a table that was copied from a chat or a README.
_CLOSING_FENCE = ["```"]
_HEADER_CHARACTERS = 200_000


def delimited_rows(
    lines: Iterator[str], finder: ColumnFinder, may_be_bare: bool, is_live: bool
) -> Iterator[RowOrError]:
    """A file that `may_be_bare` needs no header. One that `is_live` is not read ahead, so its header comes first."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    top = []
    for line in itertools.islice(lines, ROWS_ABOVE_HEADER):
        top.append(line)
        if is_live and line.strip():
            break
    found = _find_header([line[:_HEADER_CHARACTERS] for line in top], finder, may_be_bare)
    if found:
        above, delimiter = found
        if above:
            finder.report.outcomes["above the header"] += above
        rows = _parse(itertools.chain(top[above:], lines), above + 1, delimiter, finder.file)
        _, header = next(rows)
        if isinstance(header, InputError):
            raise header
        yield from rows_under(header, rows, finder)
    elif may_be_bare:
        yield from _bare_rows(itertools.chain(top, lines), finder)
    elif any(map(str.strip, top)):
        widest = (next(_split([line], delimiter)) for line in top[:4] for delimiter in _DELIMITERS)
        raise finder.missing(max(widest, key=filled))


def _split(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _find_header(top: list[str], finder: ColumnFinder, may_be_bare: bool) -> tuple[int, str] | None:
    """How many lines stand above the header, and the delimiter."""
    candidates = []
    for delimiter in _DELIMITERS:
        widest = quotes = 0
        for above, line in enumerate(top):
            if finder.shape.one_a_line and ANY_BLANK.search(line):
                break
            cells, is_in_a_cell = next(_split([line], delimiter)), quotes % 2
            rank = None if is_in_a_cell else header_rank(_split(top[above:], delimiter), widest, finder)
            # Among plain lines, a sentence may have the word "question" between commas.
            if rank and (not may_be_bare or any(rank) or len(cells) == 1):
                candidates.append(((rank, -above, len(cells)), above, delimiter))
            widest, quotes = max(widest, filled(cells)), quotes + line.count('"')
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None


def _quote_raw_cells(line: str) -> str:
    """TSV is often written with no quoting, which shows in a cell that goes on after its opening quotation."""
    return _RAW_CELL.sub(lambda cell: '"{}"'.format(cell[0].replace('"', '""')), line) if '"' in line else line


def _parse(lines: Iterable[str], first_line: int, delimiter: str, file: str) -> Iterator[RowOrError]:
    """The header, and then each row at its width."""
    if delimiter == "\t":
        lines = map(_quote_raw_cells, lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    width = 0
    while True:
        line = first_line + reader.line_num
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "limit" in str(error):
                raise limits.row_too_long(f"{file}, line {line}") from None
            cause = (
                "is never closed, or the file is cut short" if "end of data" in str(error) else "ends inside its cell"
            )
            fix = 'put the whole cell in quotes, and write each quote inside it as ""'
            yield line, InputError(f"{file}, line {line}: a quotation {cause}: {fix}")
        else:
            if row == _CLOSING_FENCE:
                row = []
            width = width or len(row)
            yield line, row if len(row) == width else _fit(row, width, delimiter, f"{file}, line {line}")


def _fit(row: list[str], width: int, delimiter: str, place: str) -> list[str] | InputError:
    """Editors drop empty cells at the end of a row, or add some."""
    if not filled(row[width:]):
        return (row + [""] * width)[:width]
    if width == 1:
        return [f"{delimiter} ".join(row)]
    return InputError(f"{place}: has {len(row)} cells, but the header has {width}: quote cells that hold {delimiter!r}")


def _bare_rows(lines: Iterator[str], finder: ColumnFinder) -> Iterator[RowOrError]:
    finder.has_enough = True
    rest = [""] * (len(finder.shape.columns) - 1)
    for number, line in enumerate(lines, 1):
        if text := line.strip():
            yield number, [text, *rest]
        else:
            finder.report.outcomes["empty"] += 1
