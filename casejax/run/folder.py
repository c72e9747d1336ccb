"""A run folder: all that is needed to answer questions. Every file is checked against the manifest as it is read."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from casejax.data.counts import Counts, load_counts
from casejax.data.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.model.params import Params
from casejax.run import format_1
from casejax.run.description import FORMAT, Description, migrate
from casejax.run.metrics import METRICS, TENSORBOARD
from casejax.run.mirror import Mirror
from casejax.run.trees import cause_of, fill_tree, load_arrays, named_arrays, save_arrays
from casejax.sources.records import Question
from casejax.support.fetching import fetch, place_for
from casejax.support.files import (
    atomic_write,
    checksum,
    checksums,
    files_under,
    remove,
    stays_inside,
    user_path,
    write_json,
)
from casejax.support.remote import Remote, is_url, locate

DESCRIPTION, SCORES, WEIGHTS, FINGERPRINTS = "run.json", "scores.json", "weights", "fingerprints.npy"
QUESTIONS, SOURCES = "questions.json", "sources"
READ_BY_MODELS = (
    *(DESCRIPTION, SCORES, WEIGHTS, FINGERPRINTS),
    *("vocabulary.json", QUESTIONS, "tables", "encoders", SOURCES, METRICS),
)
"""All that a run needs to answer, and to be scored and reported on."""


class RunFolder:
    """On a disk or at a URL. `location` is what the user gave, and `path` is where its files can be read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"a run folder must be given as a path, not {path!r:.60}")
        if ":/" in str(path)[2:] and not is_url(path):
            raise InputError("a run's URL must start with gs://, s3:// or hf://, and in Python be a string, not a Path")
        self.remote = Remote(str(path)) if is_url(path) else None
        self.location = self.remote.url if self.remote else user_path(path)
        self.mirror: Mirror | None = None
        """While a run at a URL is `locked`."""
        self._description: Description | None = None

    def __truediv__(self, name: str) -> RunFolder:
        return RunFolder(locate(self.location, name))

    @property
    def name(self) -> str:
        return self.remote.name if self.remote else self.path.resolve().name

    @functools.cached_property
    def path(self) -> Path:
        """A run at a URL is fetched when this is first used."""
        if not self.remote:
            return Path(self.location)
        files = self.remote.files()
        wanted = {name: version for name, version in files.items() if name.partition("/")[0] in READ_BY_MODELS}
        return fetch(self.remote, wanted, "run")

    def exists(self) -> bool:
        if self.remote:
            return "" in (self.remote / DESCRIPTION).files()
        return (self.path / DESCRIPTION).is_file()

    def entries(self) -> set[str]:
        """The names of the files and folders that it holds. If it is a file instead, the one name is ""."""
        if self.remote:
            return {name.partition("/")[0] for name in self.remote.files()}
        return {""} if self.path.is_file() else {path.name for path in self.path.glob("*")}

    def is_finished(self) -> bool:
        if self.description().format == 1:
            return (self.path / SCORES).exists()
        return SCORES in self.description().files

    def has_sources(self) -> bool:
        return any(name.startswith(f"{SOURCES}/") for name in self.description().files)

    def description(self) -> Description:
        if self._description is None:
            if not self.exists():
                raise InputError(
                    f"{self.location} is not a run folder: it has no run.json. Make one with `casejax train`"
                )
            with self._reporting_damage(DESCRIPTION):
                saved = msgspec.json.decode((self.path / DESCRIPTION).read_bytes())
                if saved["format"] not in range(1, FORMAT + 1):
                    known = f"this casejax reads formats up to {FORMAT}"
                    raise InputError(f"{self.location} has format {saved['format']}, and {known}: upgrade casejax")
                self._description = migrate(saved)
        return self._description

    @contextlib.contextmanager
    def _reporting_damage(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError, MemoryError:
            raise
        except Exception as error:  # JSON, zip, NumPy and orbax each have their own
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                raise InputError(f"{locate(self.location, name)} could not be read: {error}") from error
            raise InputError(
                f"{locate(self.location, name)} is missing or damaged: {cause_of(error)[:200]}. "
                "Copy the run again, or train again in a new folder"
            ) from error

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """The path of a file or folder of the run, once the manifest has vouched for it."""
        with self._reporting_damage(name):
            if not all(map(stays_inside, [name, *self.description().files])):
                raise ValueError("run.json names a file outside the folder")
            if self.description().format > 1 and name != METRICS:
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
        names = ["vocabulary.json", QUESTIONS, *(f"tables/{each.table}.npz" for each in description.channels)]
        names += [name for name in ("encoders", FINGERPRINTS) if (self.path / name).exists()]
        names += [name for name in description.files if name.startswith("tables/")]
        names += [SOURCES] if self.has_sources() else []
        found: dict[str, Path] = {}
        for name in dict.fromkeys(names):
            with self.reading(name) as path:
                found |= {file.relative_to(self.path).as_posix(): file for file in files_under(path)}
        return found

    def _json[T](self, name: str, shape: type[T]) -> T:
        with self.reading(name) as path:
            return msgspec.json.decode(path.read_bytes(), type=shape)

    def questions(self) -> dict[str, list[Question]]:
        return self._json(QUESTIONS, dict[str, list[Question]])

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
        """Sorted, of the sentences and posts that it and its ancestors learnt. None if any is shared or of format 1."""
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
        if self.remote:
            self.remote.check_can_write()
        if not self.exists() and any(not name.startswith(".") for name in self.entries()):
            raise InputError(f"{self.location} holds something that is not a run: give --out a new folder")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The lock is the operating system's, so it dies with its owner."""
        import filelock

        folder = place_for(self.remote, "training") if self.remote else self.path
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another process is training in {self.location}: wait for it, or give --out another folder"
            ) from None
        with lock, self._mirrored(self.remote, folder / "run") if self.remote else contextlib.nullcontext():
            self._description = None
            yield

    @contextlib.contextmanager
    def _mirrored(self, remote: Remote, working: Path) -> Iterator[None]:
        """Only the bucket says what the run is, so whatever an earlier trainer left in `working` is dropped."""
        remove(working)
        fetched = RunFolder(remote.url).path
        if fetched.exists():
            shutil.copytree(fetched, working)
        working.mkdir(exist_ok=True)
        self.path, self.mirror = working, Mirror(remote, working)
        try:
            yield
        finally:
            del self.path
            self.mirror = None
            remove(working)

    def start(self, description: Description, files: Mapping[str, Path]) -> None:
        """Writes run.json, and copies in `files` under their names."""
        manifest = {name: checksum(source) for name, source in files.items()}
        if self.mirror:
            self.mirror.take_over(DESCRIPTION)
        self._describe(msgspec.structs.replace(description, format=FORMAT, files=manifest))
        for name, source in files.items():
            target = self.path / name
            if not (target.exists() and checksum(target) == manifest[name]):
                target.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(target) as draft:
                    shutil.copyfile(source, draft)
        if self.mirror:
            self.mirror.push(DESCRIPTION, *files)  # run.json first: without it, what a crash left would not be a run

    def finish(self, params: Params, scores: Mapping[str, Any]) -> None:
        """The run is finished once run.json lists its weights and scores."""
        with atomic_write(self.path / WEIGHTS) as draft:
            save_arrays(draft, named_arrays(params))
        write_json(self.path / SCORES, scores)
        added = checksums(self.path / WEIGHTS, self.path) | checksums(self.path / SCORES, self.path)
        self._describe(msgspec.structs.replace(self.description(), files=self.description().files | added))
        if self.mirror:
            self.mirror.push(METRICS, TENSORBOARD, WEIGHTS, SCORES, DESCRIPTION)

    def _describe(self, description: Description) -> None:
        write_json(self.path / DESCRIPTION, description)
        self._description = description
