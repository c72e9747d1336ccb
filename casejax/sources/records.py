"""What every reader yields, whatever the format."""

import dataclasses
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SPLITS = "train", "dev", "test"


class Post(NamedTuple):
    """Prose with its tags. A line break always ends a sentence."""

    thread: str
    tags: tuple[str, ...]
    text: str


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
class Tally:
    """What became of each row of each file: `rows[file][fate]` is a count, where a fate is "kept" or why it was not."""

    rows: dict[str, Counter[str]] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def of(self, file: str) -> Counter[str]:
        return self.rows.setdefault(file, Counter())

    def report(self) -> dict[str, Any]:
        """How the inputs were read, as JSON for `casejax prepare` to show."""
        return {"rows": {file: dict(counts) for file, counts in self.rows.items()}, "notes": self.notes}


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
