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
from compression import zstd
from pathlib import Path
from typing import IO, Any

from casejax.errors import InputError
from casejax.sources import limits
from casejax.support.progress import progress

CHUNK_BYTES = 1 << 20
STANDARD_INPUT = Path("-")

_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
# Characters in UTF-8, and whole words of high bytes, as other scripts have.
_NOT_WESTERN = re.compile(
    rb"[\xc2-\xc5\xca-\xd1][\x80-\xbf]|[\xe0-\xf0][\x80-\x9f\xa1-\xbf][\x80-\xbf]|([\xa1-\xff])(?!\1)[\x80-\xff]{3,}"
)
_ASCII = bytes(range(128))
_CONTROLS = "".join(chr(code) for code in range(32) if chr(code) not in "\t\n\r") + "\ufeff"
_CONTROL = re.compile(rf"\x1b\[[\d;]*m|[{_CONTROLS}]")


def without_controls(text: str) -> str:
    """Drops byte-order marks, a terminal's colour codes, and control characters other than tabs and line breaks."""
    # Looking for each character by itself is many times faster than the pattern.
    return _CONTROL.sub("", text) if any(map(text.__contains__, _CONTROLS)) else text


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
    ".zst": zstd.open,
    ".zip": _open_zip,
}
_DAMAGE = OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile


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
        except _DAMAGE as error:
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


def _encoding_of(head: bytes) -> str:
    import chardet

    found = chardet.detect(head, max_bytes=CHUNK_BYTES, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    return "utf-8" if found in (None, "ascii") else str(found)


def _would_be_garbled(data: bytes) -> bool:
    """Nearly any bytes decode as Windows-1252, even UTF-8 with one stray byte. A true such file may quote a few."""
    high = len(data.translate(None, _ASCII))
    return 4 * sum(len(match[0]) for match in _NOT_WESTERN.finditer(data)) > high


def _mixed(data: bytes, name: str, line: int) -> InputError:
    line += data.decode(errors="replace").partition("\ufffd")[0].count("\n")
    return InputError(
        f"{name}, line {line}: has a byte that is not UTF-8, and the file is not Windows-1252 either. "
        "It mixes encodings or is in another: correct that line, or save the file as UTF-8"
    )


def decode(blocks: Iterator[bytes], name: str) -> Iterator[str]:
    """Text from blocks of bytes, in the encoding of the first."""
    head = next(blocks, b"")
    encoding = _encoding_of(head)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line = 1
    for data in itertools.chain([head], blocks, [b""]):
        if encoding == "cp1252" and _would_be_garbled(data):
            raise _mixed(data, name, line)
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            cause = "is cut short" if not data else f"is not text in {encoding}: save it as UTF-8"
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


def read_text(path: Path) -> str:
    return "".join(read_chunks(path))


def read_lines(path: Path) -> Iterator[str]:
    return split_lines(read_chunks(path), name_of(path))
