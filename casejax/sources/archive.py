"""Streams a member of a 7z archive. Nothing is unpacked to disk, so a member's name can lead nowhere."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from casejax.errors import InputError


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import py7zr

    try:
        # Given a file rather than a name, py7zr starts no threads of its own.
        with path.open("rb") as file, py7zr.SevenZipFile(file) as archive:
            yield archive
    except Exception as error:  # each codec has its own exceptions
        cause = "needs a password" if isinstance(error, py7zr.PasswordRequired) else "is cut short, damaged or not 7z"
        raise InputError(f"{path}: {cause} ({type(error).__name__}: {error!s:.80}): download it again") from None


def member_sizes(path: Path) -> dict[str, int]:
    with _opened(path) as archive:
        return {member.filename: member.uncompressed for member in archive.list() if not member.is_directory}


def opens(path: Path) -> bool:
    """Whether the archive's index, which stands at its end, can be read."""
    try:
        member_sizes(path)
    except InputError:
        return False
    return True


def is_intact(path: Path) -> bool:
    """Whether every member unpacks to its checksum. This takes as long as reading them all."""
    try:
        with _opened(path) as archive:
            return archive.testzip() is None
    except InputError:
        return False


class _Sink:
    """Both the factory and the writer that py7zr asks for."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.write = pipe.write

    def create(self, filename: str) -> _Sink:
        return self

    def seek(self, *position: int) -> int:
        return 0

    def close(self) -> None:
        pass


def _push(path: Path, member: str, descriptor: int, errors: list[Exception]) -> None:
    with contextlib.suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        try:
            with _opened(path) as archive:
                archive.extract(targets=[member], factory=_Sink(pipe))
        except InputError as error:
            errors.append(error)


def read_member(path: Path, member: str, block_bytes: int) -> Iterator[bytes]:
    """py7zr only pushes, so it runs in a thread behind a pipe."""
    out, into = os.pipe()
    errors: list[Exception] = []
    # A daemon, so that a reader that stops early cannot keep the process alive.
    threading.Thread(target=_push, args=(path, member, into, errors), daemon=True).start()
    with os.fdopen(out, "rb") as stream:
        while (block := stream.read(block_bytes)) and not errors:
            yield block
    if errors:
        raise errors[0]
