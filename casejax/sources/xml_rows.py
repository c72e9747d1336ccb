"""Cuts a dump's XML between rows, so that each piece can be parsed by itself in any process."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lxml import etree

from casejax.errors import InputError
from casejax.sources import limits

# With pieces twice as large, or held as strings, the heap fragments by nearly as much as is read.
PIECE_BYTES = 2_000_000

_PROLOG = re.compile(r"(?:\s+|<\?.*?\?>|<!--.*?-->)*+", re.S)
_ROOT = re.compile(r"<(\w+)(?:\s[^<>]*?)?(/?)>")
_FORBIDDEN_REFERENCE = re.compile(
    rb"&#(?!xA;)(?:x0*(?:[0-8BCEF]|1[0-9A-F]|D[89A-F][0-9A-F]{2}|FFF[EF])|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]));", re.I
)


class Piece(NamedTuple):
    """Whole rows of the file `name`, beginning on `line`."""

    name: str
    line: int
    data: bytes


def _last_row(data: bytearray) -> int:
    """Where the last row starts, or the comment that it stands in. A value cannot hold a bare `<`."""
    start = max(data.rfind(b"<row"), 0)
    comment = data.rfind(b"<!--", 0, start)
    return comment if comment >= 0 and data.find(b"-->", comment, start) < 0 else start


def split_xml(chunks: Iterable[str], name: str) -> Iterator[Piece]:
    chunks = iter(chunks)
    text = next(chunks)
    start = _PROLOG.match(text).end()  # type: ignore[union-attr]
    root = _ROOT.match(text, start)
    if text.startswith("<!DOCTYPE", start):
        raise InputError(f"{name}: has a DOCTYPE, which a dump never has; its entities are not read: remove it")
    if root is None:
        raise InputError(f"{name}: is empty, cut short, or not the XML of a Stack Exchange dump")
    line = 1 + text.count("\n", 0, root.end())
    closing = f"</{root[1]}>" if root[2] else ""  # an empty table is written <posts />
    data = bytearray((closing + text[root.end() :]).encode())
    for chunk in chunks:
        data += chunk.encode()
        if len(data) >= PIECE_BYTES:
            cut = _last_row(data)
            if len(data) - cut > limits.ROW_CHARACTERS:
                raise limits.row_too_long(f"{name}, line {line}")
            if cut:
                yield Piece(name, line, bytes(data[:cut]))
                line += data.count(b"\n", 0, cut)
                del data[:cut]
    rows, end, after = data.rpartition(f"</{root[1]}>".encode())
    if not end or not _PROLOG.fullmatch(after.decode()):
        line += data.count(b"\n")
        raise InputError(f"{name}, line {line}: is cut short, as it does not end with </{root[1]}>: download it again")
    yield Piece(name, line, bytes(rows))


def parse_rows(piece: Piece) -> list[Any]:
    """The piece's elements. With no DOCTYPE there are no entities to fetch or expand."""
    data = _FORBIDDEN_REFERENCE.sub(b"", piece.data)
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True)
    try:
        rows = list(etree.fromstring(b"<rows>" + data + b"</rows>", parser))
    except etree.XMLSyntaxError as error:
        cause = re.sub(r",? line \d+.*", "", error.msg)
        raise InputError(f"{piece.name}, line {piece.line + error.lineno - 1}: is not valid XML ({cause})") from None
    for row in rows:
        if len(row) or row.tag != "row":
            raise InputError(f"{place(piece, row)}: <{row.tag}> is nested or unknown: a dump has only <row ... />")
    return rows


def place(piece: Piece, row: Any) -> str:
    return f"{piece.name}, line {piece.line + row.sourceline - 1}"


def number(piece: Piece, row: Any, attribute: str) -> int:
    """An id; 0 where the row has none."""
    value = row.get(attribute) or "0"
    if not (value.isdecimal() and len(value) < 18):
        raise InputError(f"{place(piece, row)}: {attribute} is {value[:40]!r}, but must be a whole number")
    return int(value)
