"""A run folder: all that is needed to answer questions. Every file is checked against the manifest as it is read."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

import msgspec
import numpy as np

from casejax.data.counts import Counts, load_counts
from casejax.data.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.model.params import Params
from casejax.run import format_1
from casejax.run.description import FORMAT, Description, migrate
from casejax.run.trees import fill_tree, load_arrays, named_arrays, save_arrays
from casejax.sources.records import Question
from casejax.support.files import atomic_write, checksum, checksums, files_under, user_path, write_json

T = TypeVar("T")

DESCRIPTION, SCORES, WEIGHTS, FINGERPRINTS = "run.json", "scores.json", "weights", "fingerprints.npy"


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"a run folder must be given as a path, not {path!r:.60}")
        if ":/" in str(path)[2:]:
            raise InputError(
                f"{path}: a run folder cannot be on object storage; use a disk, and copy the folder afterwards"
            )
        self.path = user_path(path)
        self._description: Description | None = None

    def exists(self) -> bool:
        return (self.path / DESCRIPTION).is_file()

    def is_finished(self) -> bool:
        if self.description().format == 1:
            return (self.path / SCORES).exists()
        return SCORES in self.description().files

    def description(self) -> Description:
        if self._description is None:
            if not self.exists():
                raise InputError(f"{self.path} is not a run folder: it has no run.json. Make one with `casejax train`")
            with self._reporting_damage(DESCRIPTION):
                saved = msgspec.json.decode((self.path / DESCRIPTION).read_bytes())
                if saved["format"] not in range(1, FORMAT + 1):
                    known = f"this casejax reads formats up to {FORMAT}"
                    raise InputError(f"{self.path} has format {saved['format']}, and {known}: upgrade casejax")
                self._description = migrate(saved)
        return self._description

    @contextlib.contextmanager
    def _reporting_damage(self, name: str) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # JSON, zip, NumPy and orbax each have their own
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                raise InputError(f"{self.path / name} could not be read: {error}") from error
            raise InputError(
                f"{self.path / name} is missing or damaged: {str(error).split(' [')[0][:200]}. "
                "Copy the run again, or train again in a new folder"
            ) from error

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """The path of a file or folder of the run, once the manifest has vouched for it."""
        with self._reporting_damage(name):
            # Windows's rules are the stricter: they take either slash as a separator.
            if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
                raise ValueError("run.json names a file outside the folder")
            if self.description().format > 1 and name != "metrics.jsonl":
                self._verify(name)
            yield self.path / name

    def _verify(self, name: str) -> None:
        files = self.description().files
        listed = {file: files[file] for file in files if file == name or file.startswith(f"{name}/")}
        if not listed and (self.path / name).is_file():
            raise ValueError("run.json does not list it")
        for file, expected in listed.items():
            if checksum(self.path / file) != expected:
                raise ValueError(f"{file} is not the file that run.json lists")

    def contents(self) -> dict[str, Path]:
        """The files that the model was built from, checked, by name. The weights and scores are not among them."""
        description = self.description()
        names = ["vocabulary.json", "questions.json", *(f"tables/{each.table}.npz" for each in description.channels)]
        names += [name for name in ("encoders", FINGERPRINTS) if (self.path / name).exists()]
        found: dict[str, Path] = {}
        for name in dict.fromkeys(names):
            with self.reading(name) as path:
                found |= {file.relative_to(self.path).as_posix(): file for file in files_under(path)}
        return found

    def _json(self, name: str, shape: type[T]) -> T:
        with self.reading(name) as path:
            return msgspec.json.decode(path.read_bytes(), type=shape)

    def questions(self) -> dict[str, list[Question]]:
        return self._json("questions.json", dict[str, list[Question]])

    def final_scores(self) -> dict[str, Any]:
        return self._json(SCORES, dict[str, Any])

    def vocabulary(self) -> Vocabulary:
        with self.reading("vocabulary.json") as path:
            vocabulary = Vocabulary.load(path)
            if self.description().format == 1:
                format_1.check_vocabulary(vocabulary, self.description())
            return vocabulary

    def counts(self, table: str) -> Counts:
        with self.reading(f"tables/{table}.npz") as path:
            counts = load_counts(path)
            if self.description().format == 1:
                format_1.check_table(table, counts, self.description())
            return counts

    def fingerprints(self) -> np.ndarray | None:
        """Those of the sentences that it and its ancestors trained on, sorted. None if any of them is of format 1."""
        if FINGERPRINTS not in self.description().files:
            return None
        with self.reading(FINGERPRINTS) as path:
            return np.load(path)

    def params(self, shapes: Params) -> Params:
        with self.reading(WEIGHTS) as path:
            arrays = load_arrays(path)
            if self.description().format == 1:
                arrays = format_1.migrate_weights(arrays, path)
            return fill_tree(shapes, arrays)

    def check_writable(self) -> None:
        if self.path.is_file() or (not self.exists() and any(self.path.glob("[!.]*"))):
            raise InputError(f"{self.path} holds something that is not a run: give --out a new folder")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The lock is the operating system's, so it dies with its owner."""
        import filelock

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another process is training in {self.path}: wait for it, or give --out another folder"
            ) from None
        with lock:
            self._description = None
            yield

    def start(self, description: Description, files: Mapping[str, Path]) -> None:
        """Writes run.json, and copies in `files` under their names."""
        manifest = {name: checksum(source) for name, source in files.items()}
        self._describe(msgspec.structs.replace(description, format=FORMAT, files=manifest))
        for name, source in files.items():
            target = self.path / name
            if not (target.exists() and checksum(target) == manifest[name]):
                target.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(target) as draft:
                    shutil.copyfile(source, draft)

    def finish(self, params: Params, scores: Mapping[str, Any]) -> None:
        """The run is finished once run.json lists its weights and scores."""
        with atomic_write(self.path / WEIGHTS) as draft:
            save_arrays(draft, named_arrays(params))
        write_json(self.path / SCORES, scores)
        added = checksums(self.path / WEIGHTS, self.path) | checksums(self.path / SCORES, self.path)
        self._describe(msgspec.structs.replace(self.description(), files=self.description().files | added))

    def _describe(self, description: Description) -> None:
        write_json(self.path / DESCRIPTION, description)
        self._description = description
