"""Writing that a crash cannot leave half done, and checksums that show a file to be as it was written."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import msgspec

SEAL = "checksums.json"


def user_path(name: str | os.PathLike[str]) -> Path:
    """With a leading `~` expanded. `Path.expanduser` would raise on a file named `~backup.csv`."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def stays_inside(name: str) -> bool:
    """Whether a path that someone else wrote is under the folder that it is taken from."""
    path = PureWindowsPath(name)  # Windows's rules are the stricter: they take either slash as a separator
    return not path.anchor and ".." not in path.parts


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or folder, which becomes `path` only if all goes well. Hold a lock on `path`."""
    draft = path.with_name(f".draft-{path.name}")
    remove(draft)
    try:
        yield draft
        for file in files_under(draft):
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        if path.is_dir():
            remove(path)
        draft.replace(path)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, value: object, indent: int = 2) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")


def files_under(path: Path) -> list[Path]:
    """The files of a folder, at any depth; or the file itself."""
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def stamp(path: Path) -> str:
    """Changes when the file is written or replaced, and is quicker to take than a checksum. Empty if there is none."""
    if not path.is_file():
        return ""
    status = path.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksums(path: Path, root: Path) -> dict[str, str]:
    """Those of `files_under(path)`, by their paths from `root`."""
    return {file.relative_to(root).as_posix(): checksum(file) for file in files_under(path)}


def seal(folder: Path) -> None:
    """Records the checksums of the files that the folder now holds."""
    write_json(folder / SEAL, checksums(folder, folder))


def is_intact(folder: Path) -> bool:
    """Whether the folder was sealed, and those files are as they were. A file that cannot be read raises OSError."""
    try:
        sealed = msgspec.json.decode((folder / SEAL).read_bytes(), type=dict[str, str])
        return all(stays_inside(name) and checksum(folder / name) == expected for name, expected in sealed.items())
    except FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError:
        return False
