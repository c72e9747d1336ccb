"""Rows of a CSV, TSV, JSON, JSON Lines or Parquet table, whatever it holds."""

import csv
import io
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from casejax.errors import InputError
from casejax.sources import limits
from casejax.sources.files import open_bytes, plain_name, read_chunks, split_lines
from casejax.sources.objects import Row, json_objects, pick_cells
from casejax.sources.shapes import Columns, Shape

_JSON = re.compile(r'\s*(\[\s*[{\]]|\{\s*["}])')
_RAW_CELL = re.compile(r'"(?<![^\t]")[^"\t\n]++"[^"\t\n][^\t\n]*+')
_LINES_ABOVE_HEADER = 30


def read_rows(
    path: Path, shape: Shape, columns: Mapping[str, str] = {}, fates: Counter[str] | None = None
) -> Iterator[Row]:
    """Yields each row's line number and its stripped cells, in the shape's order; a missing cell is empty.

    Empty rows and repeated headers are left out, and counted in `fates`.

        for line, (entity, kind) in read_rows(path, Shape.of("entity", "type")): ...
    """
    finder, name, suffix = Columns(shape, columns), str(path), plain_name(path).suffix
    fates = Counter() if fates is None else fates
    if suffix in (".parquet", ".pq"):
        return _parquet_rows(path, finder, fates)
    if suffix in (".xlsx", ".xls", ".ods", ".7z", ".tar"):
        raise InputError(f"{path}: a {suffix} file is not read as a table: save it as CSV, JSON Lines or Parquet")
    chunks = read_chunks(path)
    head = next(chunks)
    chunks = itertools.chain([head], chunks)
    if _JSON.match(head) or suffix in (".json", ".jsonl", ".ndjson"):
        return pick_cells(json_objects(chunks, name), finder, name, fates)
    bare = shape.one_a_line and suffix not in (".csv", ".tsv")
    return _delimited_rows(split_lines(chunks, name), finder, name, fates, bare)


def _parquet_rows(path: Path, finder: Columns, fates: Counter[str]) -> Iterator[Row]:
    import pyarrow.parquet

    with open_bytes(path) as (_, content):
        try:
            file = pyarrow.parquet.ParquetFile(content if content.seekable() else io.BytesIO(content.read()))
            header = file.schema_arrow.names
            positions = finder.find(header)
            if not finder.suffice(positions):
                raise finder.missing(str(path), header)
            batches = file.iter_batches(2048, columns=[header[at] for at in positions if at >= 0], use_threads=False)
            objects = itertools.chain.from_iterable(batch.to_pylist() for batch in batches)
            yield from pick_cells(enumerate(objects, 1), finder, str(path), fates)
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise InputError(f"{path}: is cut short, damaged or not Parquet ({error})") from None


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def _quote_raw_cells(line: str) -> str:
    """TSV is often written with no quoting, which shows in a cell that goes on after its opening quotation."""
    return _RAW_CELL.sub(lambda cell: '"{}"'.format(cell[0].replace('"', '""')), line) if '"' in line else line


def _find_header(top: list[str], finder: Columns) -> tuple[int, str] | None:
    """The line and delimiter that show the most of our columns, so that a title above the header is passed over."""
    best, found = (0, 0), None
    for number, line in enumerate(top):
        for delimiter in ",\t;|":
            header = _split(line, delimiter)
            positions = finder.find(header)
            rank = sum(at >= 0 for at in positions), len(header)
            if finder.suffice(positions) and (rank[0] > best[0] or (found and found[0] == number and rank > best)):
                best, found = rank, (number, delimiter)
    return found


def _delimited_rows(lines: Iterator[str], finder: Columns, name: str, fates: Counter[str], bare: bool) -> Iterator[Row]:
    top = list(itertools.islice(lines, _LINES_ABOVE_HEADER))
    found = _find_header(top, finder)
    if found is None:
        first = next((line for line in top if line.strip()), "")
        if first and not bare:
            raise finder.missing(name, max((_split(first, delimiter) for delimiter in ",\t;"), key=len))
        yield from _bare_rows(itertools.chain(top, lines), len(finder.shape.columns), fates)
        return
    above, delimiter = found
    if above:
        fates["above the header"] += above
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    header = _split(top[above], delimiter)
    width, pick = len(header), operator.itemgetter(*finder.find(header), -1)
    body: Iterator[str] = itertools.chain(top[above + 1 :], lines)
    if delimiter == "\t":
        body = map(_quote_raw_cells, body)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 2
    try:
        for row in reader:
            if len(row) != width:
                row = _fit(row, width, delimiter, f"{name}, line {line}")
            if row == header:
                fates["repeated header"] += 1
            else:
                row.append("")
                cells = [*map(str.strip, pick(row)[:-1])]
                if any(cells):
                    yield line, cells
                else:
                    fates["empty"] += 1
            line = above + reader.line_num + 2
    except csv.Error as error:
        if "limit" in str(error):
            raise limits.row_too_long(f"{name}, line {line}") from None
        cause = "is never closed, or the file is cut short" if "end of data" in str(error) else "ends inside its cell"
        fix = 'put the whole cell in quotes, and write each quote inside it as ""'
        raise InputError(f"{name}, line {line}: a quotation {cause}: {fix}") from None


def _fit(row: list[str], width: int, delimiter: str, place: str) -> list[str]:
    """Editors drop empty cells at the end of a row, or add some."""
    if not "".join(row[width:]).strip():
        return (row + [""] * width)[:width]
    if width == 1:
        return [f"{delimiter} ".join(row)]
    raise InputError(f"{place}: has {len(row)} cells, but the header has {width}: quote cells that hold {delimiter!r}")


def _bare_rows(lines: Iterator[str], width: int, fates: Counter[str]) -> Iterator[Row]:
    rest = [""] * (width - 1)
    for number, line in enumerate(lines, 1):
        if text := line.strip():
            yield number, [text, *rest]
        else:
            fates["empty"] += 1
