"""Where `eval`, `save` and `update` may write: never over a run's files, nor over anything that they did not write."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from casejax.errors import InputError
from casejax.run.folder import DESCRIPTION, READ_BY_MODELS, RunFolder
from casejax.run.metrics import TENSORBOARD
from casejax.run.temporary import temporary_run
from casejax.support.files import atomic_write, files_under

_RUN_NAMES = {*READ_BY_MODELS, TENSORBOARD, "checkpoints", ".lock"}
_SIGNATURES = {"report": (b"<!doctype html>", b"casejax report"), "predictions": (b'{"uid": ', b'"prediction": ')}
"""What each kind of output starts with, and what it holds soon after."""


def _check_outside_runs(writer: str, target: RunFolder) -> None:
    if target.remote:
        line = [RunFolder(each.url) for each in (target.remote, *target.remote.parents())]
    else:
        line = [RunFolder(each) for each in (target.path.resolve(), *target.path.resolve().parents)]
    for inner, outer in itertools.pairwise(line):
        if inner.name in _RUN_NAMES and outer.exists():
            raise InputError(f"{writer} would overwrite part of the run in {outer.location}: name another path")


def check_new_run(writer: str, target: RunFolder) -> None:
    if target.remote:
        target.remote.check_can_write()
    _check_outside_runs(writer, target)
    if target.entries():
        raise InputError(f"{target.location} is not empty: give {writer} a new folder")


@contextlib.contextmanager
def new_run(target: RunFolder) -> Iterator[RunFolder]:
    """Yields a folder to write a whole run in. `target` becomes that run only if all goes well."""
    if not target.remote:
        target.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(target.path.resolve()) as folder:
            folder.mkdir()
            yield RunFolder(folder)
            if target.entries():  # written meanwhile, and `atomic_write` would delete it
                raise InputError(f"{target.location} is no longer empty: name a new folder")
        return
    draft = temporary_run()
    yield draft
    for file in sorted(files_under(draft.path), key=lambda file: file == draft.path / DESCRIPTION):
        target.remote.upload(file.relative_to(draft.path).as_posix(), file)


def check_output(kind: str, path: Path) -> None:
    """`kind` is "report" or "predictions"."""
    if ":/" in str(path)[2:]:
        raise InputError(f"--{kind} cannot be a URL: name a file on a disk")
    if path.is_dir():
        raise InputError(f"--{kind}: {path} is a folder; name a file")
    _check_outside_runs(f"--{kind}", RunFolder(path.resolve()))
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(2**16).lstrip()
        opening, mark = _SIGNATURES[kind]
        if start and not (start.startswith(opening) and mark in start):
            raise InputError(f"--{kind} would overwrite {path}, which it did not write: name another file")
