"""Where `eval` and `save` may write: never over a run's files, nor over anything that it did not write itself."""

from pathlib import Path

from casejax.errors import InputError
from casejax.run.folder import RunFolder

_RUN_NAMES = {
    *("checkpoints", "encoders", "tables", "tensorboard", "weights"),
    *(".lock", "fingerprints.npy", "metrics.jsonl", "questions.json", "run.json", "scores.json", "vocabulary.json"),
}
_SIGNATURES = {"report": (b"<!doctype html>", b"casejax report"), "predictions": (b'{"uid": ', b'"prediction": ')}
"""What each kind of output starts with, and what it holds soon after."""


def check_outside_runs(writer: str, path: Path) -> None:
    target = path.resolve()
    for folder in target.parents:
        if RunFolder(folder).exists() and target.relative_to(folder).parts[0] in _RUN_NAMES:
            raise InputError(f"{writer} would overwrite part of the run in {folder}: name another path")


def check_output(kind: str, path: Path) -> None:
    """`kind` is "report" or "predictions"."""
    if path.is_dir():
        raise InputError(f"--{kind}: {path} is a folder; name a file")
    check_outside_runs(f"--{kind}", path)
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(2**16).lstrip()
        opening, mark = _SIGNATURES[kind]
        if start and not (start.startswith(opening) and mark in start):
            raise InputError(f"--{kind} would overwrite {path}, which it did not write: name another file")
