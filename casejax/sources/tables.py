"""Rows of a table in any format, whatever it holds."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from casejax.errors import InputError
from casejax.sources import parquet, workbook
from casejax.sources.cells import Row, RowOrError
from casejax.sources.columns import ColumnFinder
from casejax.sources.delimited import delimited_rows
from casejax.sources.files import is_live, name_of, plain_name, read_chunks, split_lines
from casejax.sources.json_rows import json_rows
from casejax.sources.records import FileReport
from casejax.sources.shapes import Shape

_OPENS_AS_JSON = re.compile(r"""\s*(\[\s*[{\]]|\{\s*(["'}]|\w+\s*:|$))""")
_JSON_LINES = ".jsonl", ".ndjson"
_ROWS_WITHOUT_COLUMNS = 1000


def read_rows(
    path: Path, shape: Shape, columns: Mapping[str, str] = {}, report: FileReport | None = None
) -> Iterator[Row]:
    """Yields each row's line number and its stripped cells, in the shape's order; a missing cell is empty.

    Empty rows and repeated headers are left out, and counted in `report`. A bad row raises its error.

        for line, (entity, kind) in read_rows(path, Shape.of("entity", "type")): ...
    """
    finder = ColumnFinder(shape, columns, name_of(path), report or FileReport())
    count = 0
    for count, (line, cells) in enumerate(_rows(path, finder), 1):
        if isinstance(cells, InputError):
            raise cells
        if finder.has_enough and any(cells):
            yield line, cells
        elif finder.has_enough or count < _ROWS_WITHOUT_COLUMNS:
            finder.report.outcomes["empty"] += 1
        else:
            break
    if count and not finder.has_enough:
        raise finder.missing(finder.report.column_names())


def read_rows_or_errors(path: Path, shape: Shape, columns: Mapping[str, str] = {}) -> Iterator[RowOrError]:
    """As `read_rows`, but a bad row gives its error in place of its cells, and only blank lines are left out."""
    return _rows(path, ColumnFinder(shape, columns, name_of(path), FileReport()))


def _rows(path: Path, finder: ColumnFinder) -> Iterator[RowOrError]:
    suffix = plain_name(path).suffix
    if suffix in parquet.SUFFIXES:
        return parquet.parquet_rows(path, finder)
    if suffix in workbook.SUFFIXES:
        return workbook.workbook_rows(path, finder)
    if suffix in (".7z", ".tar", ".tgz", ".xml"):
        raise InputError(f"{path}: a {suffix} file is no table: name a dump in data.site, or save the rows as CSV")
    chunks, head = read_chunks(path), ""
    for chunk in chunks:
        head += chunk
        if chunk.strip():
            break
    chunks = itertools.chain([head], chunks)
    if _OPENS_AS_JSON.match(head) or suffix in (".json", *_JSON_LINES):
        return json_rows(head, chunks, finder, expect_lines=suffix in _JSON_LINES or is_live(path))
    may_be_bare = finder.shape.one_a_line and suffix not in (".csv", ".tsv")
    return delimited_rows(split_lines(chunks, finder.file), finder, may_be_bare, may_be_bare and is_live(path))
