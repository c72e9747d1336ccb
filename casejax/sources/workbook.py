"""Rows of an Excel or OpenDocument workbook."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from casejax.errors import InputError
from casejax.sources.cells import RowOrError, to_cell
from casejax.sources.columns import ColumnFinder
from casejax.sources.files import open_bytes
from casejax.sources.grid import ROWS_ABOVE_HEADER, filled, header_rank, rows_under

SUFFIXES = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
type Sheet = list[list[str]]


def _cell(value: Any) -> str:
    # A workbook keeps every number as a float, the tag 2048 too.
    return to_cell(int(value) if isinstance(value, float) and value.is_integer() else value)


def _read_sheets(path: Path) -> dict[str, Sheet]:
    import python_calamine as calamine

    sheets = {}
    with open_bytes(path) as (_, content):
        try:
            with calamine.load_workbook(content) as book:
                for sheet in book.sheets_metadata:
                    if (
                        sheet.typ == calamine.SheetTypeEnum.WorkSheet
                        and sheet.visible == calamine.SheetVisibleEnum.Visible
                    ):
                        rows = book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                            skip_empty_area=False
                        )
                        sheets[sheet.name] = [[_cell(value) for value in row] for row in rows]
        except calamine.CalamineError as error:
            cause = f"is cut short, locked by a password, or not a workbook ({error})"
            raise InputError(f"{path}: {cause}: save it again, or as CSV") from None
    return sheets


def _find_header(sheet: Sheet, finder: ColumnFinder) -> int | None:
    ranks, widest = {}, 0
    for above, row in enumerate(sheet[:ROWS_ABOVE_HEADER]):
        if rank := header_rank(iter(sheet[above : 2 * ROWS_ABOVE_HEADER]), widest, finder):
            ranks[above] = rank
        widest = max(widest, filled(row))
    return max(ranks, key=ranks.__getitem__, default=None)


def workbook_rows(path: Path, finder: ColumnFinder) -> Iterator[RowOrError]:
    """Reads each visible sheet that has the columns. Beside one that has several, a sheet with only one is notes."""
    sheets = _read_sheets(path)
    headers = {name: above for name, sheet in sheets.items() if (above := _find_header(sheet, finder)) is not None}
    if not headers and any(sheets.values()):
        raise finder.missing(max((row for sheet in sheets.values() for row in sheet[:ROWS_ABOVE_HEADER]), key=filled))
    full = {name: at for name, at in headers.items() if len(finder.match(tuple(sheets[name][at])).positions) > 1}
    headers = full or headers
    finder.report.ignore(f"the sheet {name}" for name in sheets if name not in headers and sheets[name])
    for name, above in headers.items():
        if above:
            finder.report.outcomes["above the header"] += above
        yield from rows_under(sheets[name][above], enumerate(sheets[name][above + 1 :], above + 2), finder)
