"""Word vectors in the text formats of word2vec, fastText and GloVe, or in the binary one of word2vec."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from casejax.errors import InputError
from casejax.sources.files import CHUNK_BYTES, open_bytes, read_lines

type Vectors = Iterator[tuple[str, np.ndarray]]

_FIRST_VECTOR = re.compile(rb"(\d{1,11}) (\d{1,5}) *\r?\n[^ \n]+ ")
_PRINTABLE = re.compile(rb"[ -~\s]*")
_NUMBERS = re.compile(rb"[-+.\deE \t]{3,}[\r\n]|\d[\r\n]")
_WIDEST = 99_999
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")


def _numbers(text: str, place: str) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(text.split(), np.float32)
    except ValueError as error:
        raise InputError(f"{place}: is not a word followed by numbers ({error!s:.80})") from None
    if not np.isfinite(vector).all():
        raise InputError(f"{place}: holds a number that is not finite")
    return vector


def _text_vectors(path: Path, wanted: set[str]) -> tuple[int, Vectors]:
    lines = ((number, line) for number, line in enumerate(read_lines(path), 1) if not line.isspace())
    top = list(itertools.islice(lines, 1))
    fields = top[0][1].split() if top else []
    promised, width = 0, len(fields) - 1
    if len(fields) == 2 and all(field.isdecimal() and len(field) < 12 for field in fields):
        (promised, width), top = map(int, fields), []
    if not 1 <= width <= _WIDEST:
        raise InputError(f"{path}: has no vectors: each line must be a word and its numbers, separated by spaces")
    return width, _text_rows(itertools.chain(top, lines), path, promised, width, wanted)


def _text_rows(lines: Iterator[tuple[int, str]], path: Path, promised: int, width: int, wanted: set[str]) -> Vectors:
    count = 0
    for number, line in lines:
        count += 1
        # Only ASCII white space separates: a word may be a no-break space. Some GloVe words hold plain spaces, too.
        word, _, rest = line.lstrip(" \t").replace("\t", " ").partition(" ")
        if rest.count(" ") < width - 1 or word.lower() in wanted:
            values = rest.split()
            if len(values) > width and not values[0].lstrip("-").replace(".", "", 1)[:1].isdecimal():
                continue
            vector = _numbers(rest, f"{path}, line {number}")
            if len(vector) != width:
                raise InputError(f"{path}, line {number}: has {len(vector)} numbers, not {width}; is it cut short?")
            yield word, vector
    if count < promised:
        raise _cut_short(path, promised, count)


def _binary_rows(path: Path, promised: int, width: int, wanted: set[str]) -> Vectors:
    """After the header, each word is followed by a space and its float32 numbers."""
    row = re.compile(rb"\n?([^ ]{0,1000}) (.{%d})" % (4 * width), re.S)
    with open_bytes(path) as (_, content):
        content.readline()
        data, at = b"", 0
        for count in range(promised):
            if len(data) - at < CHUNK_BYTES:
                data, at = data[at:] + content.read(2 * CHUNK_BYTES), 0
            if not (match := row.match(data, at)):
                raise _cut_short(path, promised, count)
            # word2vec cuts long words at a byte, which may be inside a character.
            word, at = match[1].decode(errors="replace"), match.end()
            if word.lower() in wanted:
                vector = np.frombuffer(match[2], "<f4")
                if not np.isfinite(vector).all():
                    raise InputError(f"{path}: the vector of {word!r} holds a number that is not finite")
                yield word, vector


def _cut_short(path: Path, promised: int, count: int) -> InputError:
    return InputError(f"{path}: is cut short: its first line promises {promised:,} words, but it has {count:,}")


def _vectors(path: Path, wanted: set[str]) -> tuple[int, Vectors]:
    """The vectors' width, and at least the words whose lower case is wanted."""
    with open_bytes(path) as (_, content):
        head = content.read(CHUNK_BYTES)
    if head.startswith(_FASTTEXT_MODEL):
        raise InputError(f"{path}: is a binary fastText model: give the .vec file that comes with it")
    if first := _FIRST_VECTOR.match(head):
        promised, width, rest = int(first[1]), int(first[2]), head[first.end() :]
        if not (_NUMBERS.match(rest) or _PRINTABLE.fullmatch(rest[: 4 * width])):
            return width, _binary_rows(path, promised, width, wanted)
    return _text_vectors(path, wanted)


def read_vectors(path: Path | str, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Which of `words` the file has, and their vectors (zero for the rest).

    A word's exact spelling wins; failing that, the first line that has it in any case.
    """
    width, rows = _vectors(Path(path), {word.lower() for word in words})
    exact: dict[str, np.ndarray] = {}
    any_case: dict[str, np.ndarray] = {}
    for word, vector in rows:
        exact.setdefault(word, vector)
        any_case.setdefault(word.lower(), vector)
    found, vectors = np.zeros(len(words), bool), np.zeros((len(words), width), np.float32)
    for index, word in enumerate(words):
        if word.lower() in any_case:
            found[index], vectors[index] = True, exact.get(word, any_case[word.lower()])
    return found, vectors
