"""A run folder: all that is needed to answer questions, with no path to anything outside it."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from casejax.config import Config
from casejax.data.counts import Counts, load_counts
from casejax.data.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.model.channels import Channel
from casejax.sources.records import Question
from casejax.support.files import whole, write_json

FORMAT = 1
_FREE_TO_CHANGE = {"data.root", "train.checkpoint_seconds"}
T = TypeVar("T")


class Description(msgspec.Struct):
    """`run.json`."""

    format: int
    config: Config
    data_checksum: str
    channels: tuple[Channel, ...]
    commonest: dict[str, str]
    """The commonest training answer of "posts" and of "questions"."""
    mentions: list[int]
    """Each answer's training clozes."""
    tag_uses: dict[str, int]
    """Each tag's training posts."""


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        if ":/" in str(path)[2:]:
            raise InputError(
                f"{path}: a run folder cannot be on object storage; use a disk, and copy the folder afterwards"
            )
        self.path = Path(path).expanduser()
        self.weights = self.path / "weights"
        self.checkpoints = self.path / "checkpoints"
        self.scores = self.path / "scores.json"
        """Written last: a run that has it is finished."""

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except InputError:
            raise
        except Exception as error:  # JSON, zip and NumPy each have their own
            raise InputError(f"{self.path / name} is missing or damaged: {error}") from error

    def _json(self, name: str, shape: type[T]) -> T:
        with self.reading(name) as path:
            return msgspec.json.decode(path.read_bytes(), type=shape)

    def description(self) -> Description:
        if not (self.path / "run.json").is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json. Make one with `casejax train`")
        if (version := self._json("run.json", dict[str, Any]).get("format")) != FORMAT:
            raise InputError(
                f"{self.path} has format {version}, and this casejax reads format {FORMAT}: upgrade casejax"
            )
        return self._json("run.json", Description)

    def vocabulary(self) -> Vocabulary:
        with self.reading("vocabulary.json") as path:
            return Vocabulary.load(path)

    def questions(self) -> dict[str, list[Question]]:
        return self._json("questions.json", dict[str, list[Question]])

    def final_scores(self) -> dict[str, Any]:
        return self._json(self.scores.name, dict[str, Any])

    def counts(self, table: str) -> Counts:
        with self.reading(f"tables/{table}.npz") as path:
            return load_counts(path)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes out. The lock is the operating system's, so it dies with its owner."""
        import filelock

        is_ours = (self.path / "run.json").exists()
        if self.path.is_file() or (not is_ours and any(self.path.glob("[!.]*"))):
            raise InputError(f"{self.path} holds something that is not a run: give --out a new folder")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another process is training in {self.path}: wait for it, or give --out another folder"
            ) from None
        with lock:
            yield

    def start(self, description: Description, files: Mapping[str, Path]) -> None:
        """Copies in what the run needs of the prepared data. A folder that holds a different run is refused."""
        if (self.path / "run.json").exists():
            self._check_same(description)
        else:
            write_json(self.path / "run.json", description)
        for name, source in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            if not (self.path / name).exists():
                with whole(self.path / name) as draft:
                    shutil.copyfile(source, draft)

    def _check_same(self, new: Description) -> None:
        old = self.description()
        before, now = (
            {
                f"{name}.{key}": value
                for name, section in msgspec.to_builtins(config).items()
                for key, value in section.items()
            }
            for config in (old.config, new.config)
        )
        older, newer = (config.train.init_from for config in (old.config, new.config))
        has_moved = older and newer and Path(older).name == Path(newer).name and not Path(older).exists()
        free = _FREE_TO_CHANGE | ({"train.init_from"} if has_moved else set())
        changes = [f"{key} was {before[key]!r}" for key in now if before[key] != now[key] and key not in free]
        if changes or old.data_checksum != new.data_checksum:
            what = f"another config ({', '.join(changes[:4])})" if changes else "other data"
            raise InputError(f"{self.path} holds a run with {what}: give --out a new folder, or delete that one")
