"""Writing that a crash cannot leave half done."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec


@contextlib.contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or folder, which becomes `path` only if all goes well. Hold a lock on `path`."""
    draft = path.with_name(f".draft-{path.name}")
    remove(draft)
    try:
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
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
    with whole(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")
