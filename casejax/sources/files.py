"""Streams the text of a file, plain or compressed."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit

from casejax.errors import InputError
from casejax.sources import limits
from casejax.support.progress import progress

CHUNK_BYTES = 1 << 20
STANDARD_INPUT = Path("-")

# The longest start that ends between two characters, in UTF-8 and in UTF-16.
_WHOLE_CHARACTERS = re.compile(rb"(?:..)*[^\xd8-\xdb][\0-\x7f]", re.S)
_CONTROLS = "".join(chr(code) for code in range(32) if chr(code) not in "\t\n\r") + "\ufeff"
_CONTROL = re.compile(rf"\x1b\[[\d;]*m|[{_CONTROLS}]")


def without_controls(text: str) -> str:
    """Drops byte-order marks, a terminal's colour codes, and control characters other than tabs and line breaks."""
    # Looking for each character by itself is many times faster than the pattern.
    return _CONTROL.sub("", text) if any(map(text.__contains__, _CONTROLS)) else text


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    import pyarrow

    return io.BufferedReader(pyarrow.CompressedInputStream(file, "zstd"))


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"{file.name}: holds {len(names)} files: unpack it and name the one to read")
    return archive.open(names[0])


DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
    ".zip": _open_zip,
}


def plain_name(path: Path) -> Path:
    """The file's name in lower case, without the suffix of its compression."""
    name = Path(path.name.lower())
    return name.with_suffix("") if name.suffix in DECOMPRESSORS else name


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def is_live(path: Path) -> bool:
    """Whether this is a pipe or a terminal, whose next line may be long in coming."""
    return path == STANDARD_INPUT or path.is_fifo() or path.is_char_device()


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_file())


def find_file(folder: Path, name: str) -> Path | None:
    """The file of this name in any case, plain or compressed."""
    return next((path for path in files_in(folder) if str(plain_name(path)) == name.lower()), None)


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[tuple[IO[bytes], Any]]:
    """The file as stored, and its content."""
    if path == STANDARD_INPUT:
        yield sys.stdin.buffer, sys.stdin.buffer
        return
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    with file:
        try:
            yield file, DECOMPRESSORS.get(path.suffix.lower(), lambda plain: plain)(file)
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError) as error:
            raise InputError(f"{path}: is cut short or damaged ({error}): copy or download it again") from None


def read_chunks(path: Path) -> Iterator[str]:
    """The file's text in pieces of any length, with every line break as a line feed."""
    with open_bytes(path) as (file, content):
        read, size = (content.read1, 0) if is_live(path) else (content.read, path.stat().st_size)
        chunks = decode(iter(lambda: read(CHUNK_BYTES), b""), name_of(path))
        if size < 4 * CHUNK_BYTES:
            yield from chunks
            return
        with progress(f"reading {path.name}", size / 1e3, "kB") as advance:
            before = 0
            for chunk in chunks:
                advance((file.tell() - before) / 1e3)
                before = file.tell()
                yield chunk


def decode(blocks: Iterator[bytes], name: str) -> Iterator[str]:
    """Text from blocks of `CHUNK_BYTES`."""
    head = next(blocks, b"")
    whole = _WHOLE_CHARACTERS.match(head) if len(head) == CHUNK_BYTES else None
    sample = UnicodeDammit(whole[0] if whole else head or b" ", user_encodings=["utf-8", "windows-1252"])
    encoding = sample.original_encoding or ""
    if not encoding.startswith(("utf-", "windows-1252")) or (sample.unicode_markup or "").count("\0", 0, 16) > 2:
        raise InputError(f"{name}: is not text in UTF-8, Windows-1252, or UTF-16 with its BOM: save it as UTF-8")
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line = 1
    for data in itertools.chain([head], blocks, [b""]):
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            cause = "is cut short" if not data else f"is not {encoding} like the lines before: save it as UTF-8"
            raise InputError(f"{name}, line {line}: {cause}") from None
        yield without_controls(text)
        line += text.count("\n")


def split_lines(chunks: Iterable[str], name: str) -> Iterator[str]:
    """Lines with their ends."""
    rest, line = "", 1
    for chunk in chunks:
        whole, end, rest = (rest + chunk).rpartition("\n")
        yield from io.StringIO(whole + end)
        line += chunk.count("\n")
        if len(rest) > limits.ROW_CHARACTERS:
            raise limits.row_too_long(f"{name}, line {line}")
    if rest:
        yield rest


def read_lines(path: Path) -> Iterator[str]:
    return split_lines(read_chunks(path), name_of(path))
