"""Where `eval` may write: never over a run's files, nor over anything that it did not write itself."""

from pathlib import Path

from casejax.errors import InputError
from casejax.run.folder import RunFolder

_RUN_FOLDERS = {"checkpoints", "encoders", "tables", "tensorboard", "weights"}
_RUN_FILES = {"fingerprints.npy", "metrics.jsonl", "questions.json", "run.json", "scores.json", "vocabulary.json"}
_SIGNATURES = {"report": (b"<!doctype html>", b"casejax report"), "predictions": (b'{"uid": ', b'"prediction": ')}
"""What each kind of output starts with, and what it holds soon after."""


def check_output(kind: str, path: Path) -> None:
    """`kind` is "report" or "predictions"."""
    if path.is_dir():
        raise InputError(f"--{kind}: {path} is a folder; name a file")
    target = path.resolve()
    for folder in target.parents:
        if RunFolder(folder).exists() and target.relative_to(folder).parts[0] in _RUN_FOLDERS | _RUN_FILES:
            raise InputError(f"--{kind} would overwrite part of the run in {folder}: name another file")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(2**16).lstrip()
        opening, mark = _SIGNATURES[kind]
        if start and not (start.startswith(opening) and mark in start):
            raise InputError(f"--{kind} would overwrite {path}, which it did not write: name another file")
