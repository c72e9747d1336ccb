"""What every reader yields, whatever the format."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SPLITS = "train", "dev", "test"
_MOST_IGNORED = 500


class Post(NamedTuple):
    """Prose with its tags. A line break always ends a sentence."""

    thread: str
    tags: tuple[str, ...]
    text: str
    id: str = ""
    """As its source gives it, to be shown with a sentence of the post."""


class Definition(NamedTuple):
    tag: str
    text: str


class Question(NamedTuple):
    """A text with one blank. The first tag is its head. `answer` is empty when it is not known."""

    text: str
    tags: tuple[str, ...]
    answer: str = ""
    uid: str = ""


class PairCounts(NamedTuple):
    """An outside co-occurrence table: `counts[i]` belongs to `names[contexts[i]]` and `names[answers[i]]`."""

    names: list[str]
    contexts: np.ndarray
    answers: np.ndarray
    counts: np.ndarray


@dataclasses.dataclass
class FileReport:
    """How one file, or one kind of row in it, was understood."""

    outcomes: Counter[str] = dataclasses.field(default_factory=Counter)
    """How many rows were "kept", and how many were skipped for each reason."""
    used: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """The file's columns that were read as each of ours."""
    ignored: list[str] = dataclasses.field(default_factory=list)
    samples: list[Post] = dataclasses.field(default_factory=list)

    def use(self, ours: str, names: list[str]) -> None:
        known = self.used.setdefault(ours, [])
        known += [name for name in names if name not in known]

    def ignore(self, names: Iterable[str]) -> None:
        self.ignored = list(dict.fromkeys([*self.ignored, *(name[:80] for name in names if name)]))[:_MOST_IGNORED]

    def column_names(self) -> list[str]:
        return [*(name for names in self.used.values() for name in names), *self.ignored]


@dataclasses.dataclass
class Tally:
    """A report for each file, and notes on the inputs as a whole."""

    files: dict[str, FileReport] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def of(self, file: str) -> FileReport:
        return self.files.setdefault(file, FileReport())

    @property
    def rows(self) -> dict[str, dict[str, int]]:
        return {file: dict(report.outcomes) for file, report in self.files.items()}

    def report(self) -> dict[str, Any]:
        """How the inputs were read, as JSON for `casejax prepare` to show."""
        columns, samples = {}, {}
        for file, report in self.files.items():
            if report.used:
                columns[file] = {"used": report.used, "ignored": report.ignored}
            if report.samples:
                samples[file] = [{"text": post.text, "tags": list(post.tags)} for post in report.samples]
        return {"rows": self.rows, "notes": self.notes, "columns": columns, "samples": samples}


@dataclasses.dataclass
class Material:
    """Everything that a `[data]` section names. Posts stay on disk, in parts of a few megabytes of text each."""

    parts: list[Path]
    tags: Counter[str]
    definitions: list[Definition]
    questions: dict[str, list[Question]]
    candidates: list[str] | None
    synonyms: dict[str, str]
    counts: list[PairCounts]
    tally: Tally
