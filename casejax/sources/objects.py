"""Rows that come as objects with named fields: JSON in its several layouts, and Parquet."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from casejax.errors import InputError
from casejax.sources import limits
from casejax.sources.files import without_controls
from casejax.sources.shapes import Columns

Row = tuple[int, list[str]]

# A cell that was a list has this character before each item, so that every cell is a string.
ITEM = "\x01"

_BETWEEN = re.compile(r"[\s,]*")
_ROWS_WITHOUT_COLUMNS = 1000
# Decimals stay as written, because the tag 4.10 is not the tag 4.1.
_decode = json.JSONDecoder(parse_float=str, strict=False).raw_decode


def json_values(chunks: Iterator[str], name: str) -> Iterator[tuple[int, Any]]:
    """Each value of an array, or of JSON Lines, with its line. Only a few of them are in memory at a time."""
    text, at, line, in_array, ended = "", 0, 1, False, False
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        at = start
        if text.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, end = _decode(text, at)
        except json.JSONDecodeError as error:
            line_of_error = line + text.count("\n", at, error.pos)
            unfinished = error.msg.startswith("Unterminated") or len(text) - error.pos < 10
            if ended and at == len(text) and not in_array:
                return
            if ended or not unfinished:
                cause = "is cut short or is not valid JSON" if unfinished else "is not valid JSON"
                raise InputError(f"{name}, line {line_of_error}: {cause} ({error.msg})") from None
            if len(text) - at > limits.ROW_CHARACTERS:
                raise limits.row_too_long(f"{name}, line {line}") from None
            chunk = next(chunks, None)
            text, at, ended = text[at:] + (chunk or ""), 0, chunk is None
        except (RecursionError, ValueError):
            raise InputError(f"{name}, line {line}: is nested too deeply, or holds a huge number") from None
        else:
            yield line, value
            line += text.count("\n", at, end)
            at = end


def json_objects(chunks: Iterator[str], name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, value in json_values(chunks, name):
        for row in _unwrap(value):
            if not isinstance(row, dict):
                raise InputError(f"{name}, line {line}: each row must be an object with named fields")
            yield line, row


def _unwrap(value: Any) -> Iterable[Any]:
    """The rows of an API page or of a pandas frame saved by column; otherwise the value is itself a row."""
    if not isinstance(value, dict) or not value:
        return (value,)
    rows = value.get("items", value.get("data"))
    if isinstance(rows, list) and not {"title", "body", "text", "question"} & value.keys():
        return rows
    if isinstance(first := next(iter(value.values())), dict) and all(isinstance(each, dict) for each in value.values()):
        return ({column: cells.get(index) for column, cells in value.items()} for index in first)
    return (value,)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which cannot be stored.
        return (value if value.isprintable() else without_controls(value.encode(errors="ignore").decode())).strip()
    if value is None or value != value:
        return ""
    if isinstance(value, list) and not any(isinstance(item, list) for item in value):
        # Issue trackers export each label as an object with a name.
        return "".join(ITEM + _cell(item.get("name", item) if isinstance(item, dict) else item) for item in value)
    if isinstance(value, dict | list):
        raise TypeError
    return _cell(value.decode()) if isinstance(value, bytes) else str(value)


def pick_cells(
    objects: Iterable[tuple[int, dict[str, Any]]], finder: Columns, name: str, fates: Counter[str]
) -> Iterator[Row]:
    fields_of: dict[tuple[str, ...], list[Any]] = {}
    header: tuple[str, ...] = ()
    matched = False
    for number, (line, row) in enumerate(objects):
        header = tuple(row) or header
        if (fields := fields_of.get(header)) is None:
            positions = finder.find(header)
            matched = matched or finder.suffice(positions)
            fields = [header[at] if at >= 0 else None for at in positions]
            if len(fields_of) < 1000:
                fields_of[header] = fields
        if not matched and number > _ROWS_WITHOUT_COLUMNS:
            break
        try:
            cells = [_cell(row[field]) if field in row else "" for field in fields]
        except (TypeError, RecursionError):
            raise InputError(f"{name}, line {line}: a cell is nested: give text, or a list of texts") from None
        if matched and any(cells):
            yield line, cells
        else:
            fates["empty"] += 1
    if header and not matched:
        raise finder.missing(name, header)
