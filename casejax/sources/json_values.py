"""Streams the values of JSON Lines or of a JSON array, each with its line.

The standard library parses them. The streaming parsers refuse `NaN`, which Python and pandas write for a gap.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from casejax.errors import InputError
from casejax.sources import limits

_BETWEEN = re.compile(r"[\s,]*")
# Decimals stay as written, because the tag 4.10 is not the tag 4.1.
_decode = json.JSONDecoder(parse_float=str, strict=False).raw_decode


def _skip(text: str, at: int) -> int:
    return _BETWEEN.match(text, at).end()  # type: ignore[union-attr]


def _invalid(error: Exception, text: str, place: str) -> InputError:
    if not isinstance(error, json.JSONDecodeError):
        return InputError(f"{place}: is nested too deeply, or holds a huge number")
    cause = "is cut short or is not valid JSON" if _is_unfinished(error, text) else "is not valid JSON"
    return InputError(f"{place}: {cause} ({error.msg})")


def _is_unfinished(error: json.JSONDecodeError, text: str) -> bool:
    return error.msg.startswith("Unterminated") or len(text) - error.pos < 10


def is_whole_value(text: str) -> bool:
    try:
        _decode(text)
    except ValueError, RecursionError:
        return False
    return True


def line_values(lines: Iterator[str], file: str) -> Iterator[tuple[int, Any]]:
    """The values of JSON Lines. A bad line gives an `InputError` as its value, and spoils no other."""
    for line, text in enumerate(lines, 1):
        values, at = [], _skip(text, 0)
        try:
            while at < len(text):
                value, end = _decode(text, at)
                values.append(value)
                at = _skip(text, end)
        except (ValueError, RecursionError) as error:
            values = [_invalid(error, text, f"{file}, line {line}")]
        for value in values:
            yield line, value


def document_values(chunks: Iterator[str], file: str) -> Iterator[tuple[int, Any]]:
    """Values that may span lines, or the items of arrays. Only a few of them are in memory at a time."""
    text, at, line, in_array, ended = "", 0, 1, False, False
    while True:
        start = _skip(text, at)
        line += text.count("\n", at, start)
        at = start
        if text.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, end = _decode(text, at)
        except json.JSONDecodeError as error:
            if ended and at == len(text) and not in_array:
                return
            if ended or not _is_unfinished(error, text):
                line += text.count("\n", at, error.pos)
                raise _invalid(error, text, f"{file}, line {line}") from None
            if len(text) - at > limits.ROW_CHARACTERS:
                raise limits.row_too_long(f"{file}, line {line}") from None
            chunk = next(chunks, None)
            text, at, ended = text[at:] + (chunk or ""), 0, chunk is None
        except (ValueError, RecursionError) as error:
            raise _invalid(error, text, f"{file}, line {line}") from None
        else:
            yield line, value
            line += text.count("\n", at, end)
            at = end
