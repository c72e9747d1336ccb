"""The columns that each kind of table has, and how they are found under a user's names."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from casejax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Shape:
    """`columns` maps each of our names to its other spellings. A table has one column from each group of `needs`."""

    columns: Mapping[str, tuple[str, ...]]
    needs: tuple[tuple[str, ...], ...]
    one_a_line: bool = False  # a file without a header holds the first column, one value a line

    @classmethod
    def of(cls, *names: str) -> "Shape":
        """A table that has all of these columns."""
        return cls(dict.fromkeys(names, ()), tuple((name,) for name in names))


_TAGS = ("tag", "labels", "label")
POSTS = Shape(
    {
        "title": (),
        "body": ("body_markdown",),
        "text": (),
        "tags": _TAGS,
        "id": ("question_id", "post_id"),
        "parent_id": (),
        "score": (),
    },
    (("title", "body", "text"),),
)
DEFINITIONS = Shape({"tag": ("tag_name", "term"), "text": ("excerpt", "definition")}, (("tag",), ("text",)))
QUESTIONS = Shape({"question": (), "answer": (), "tags": _TAGS, "uid": ("id",)}, (("question",),), one_a_line=True)
SYNONYMS = Shape({"alias": ("synonym", "source_tag_name"), "tag": ("target_tag_name",)}, (("alias",), ("tag",)))
COUNTS = Shape.of("context", "answer", "count")

_SHAPES = POSTS, DEFINITIONS, QUESTIONS, SYNONYMS, COUNTS


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


_OURS = {_fold(name) for shape in _SHAPES for ours, others in shape.columns.items() for name in (ours, *others)}


def _spellings(shape: Shape, ours: str) -> list[str]:
    return [_fold(name) for name in (ours, *shape.columns[ours])]


class Columns:
    """Finds a shape's columns in a header. `renames` maps our names to the user's, or the user's to ours."""

    def __init__(self, shape: Shape, renames: Mapping[str, str]) -> None:
        self.shape = shape
        self.renames: dict[str, list[str]] = {ours: [] for ours in shape.columns}
        known = _OURS | {_fold(ours) for ours in shape.columns}
        for key, value in renames.items():
            name, theirs = (key, value) if _fold(key) in known else (value, key)
            if _fold(name) not in known:
                names = ", ".join(sorted({ours for shape in _SHAPES for ours in shape.columns}))
                raise InputError(f"data.columns: neither {key!r} nor {value!r} is one of {names}")
            for ours in shape.columns:
                if _fold(name) in _spellings(shape, ours):
                    self.renames[ours].append(theirs)

    def find(self, header: Sequence[str]) -> list[int]:
        """The position of each of our columns, or -1. Of two columns with one name, the first is used."""
        folded = [_fold(name) for name in header]
        renamed = {_fold(name) for names in self.renames.values() for name in names}
        positions = []
        for ours, theirs in self.renames.items():
            names = [*map(_fold, theirs), *(name for name in _spellings(self.shape, ours) if name not in renamed)]
            positions.append(next((folded.index(name) for name in names if name in folded), -1))
        return positions

    def suffice(self, positions: Sequence[int]) -> bool:
        found = {ours for ours, position in zip(self.shape.columns, positions, strict=True) if position >= 0}
        return all(found.intersection(group) for group in self.shape.needs)

    def missing(self, name: str, header: Sequence[str]) -> InputError:
        wanted = " and ".join(
            " or ".join(repr(each) for ours in group for each in (*self.renames[ours], ours))
            for group in self.shape.needs
        )
        found = ", ".join(repr(each[:40]) for each in header[:20]) or "nothing"
        return InputError(
            f"{name}: needs the columns {wanted}, but has {found}: name them in its header, or map them in data.columns"
        )
