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


def _spellings(shape: Shape, ours: str) -> list[str]:
    return [_fold(name) for name in (ours, *shape.columns[ours])]


class Renames(dict[str, str]):
    """`data.columns`, remembering what all tables made of it: one table may lack a column, but not every table."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        super().__init__(columns)
        self.used: set[str] = set()

    def check(self) -> None:
        for ours, theirs in _pairs(self, POSTS):
            if _fold(theirs) not in self.used:
                raise InputError(
                    f"data.columns: no table has a column named {theirs!r} to read as {ours!r}: "
                    "check its spelling, or remove it"
                )


def _pairs(renames: Mapping[str, str], shape: Shape) -> list[tuple[str, str]]:
    """Each of our names, folded, with the user's, whichever way round they were given."""
    shapes = [*_SHAPES, shape]
    main = {_fold(ours) for each in shapes for ours in each.columns}
    known = {name for each in shapes for ours in each.columns for name in _spellings(each, ours)}
    pairs = []
    for key, value in renames.items():
        backwards = _fold(key) not in known or (_fold(key) not in main and _fold(value) in main)
        if backwards and _fold(value) not in known:
            raise InputError(f"data.columns: neither {key!r} nor {value!r} is one of {', '.join(sorted(main))}")
        pairs.append((_fold(value), key) if backwards else (_fold(key), value))
    return pairs


class Columns:
    """Finds a shape's columns in a header. `renames` maps our names to the user's, or the user's to ours."""

    def __init__(self, shape: Shape, renames: Mapping[str, str]) -> None:
        self.shape = shape
        self.used = renames.used if isinstance(renames, Renames) else set()
        pairs = _pairs(renames, shape)
        taken = {_fold(theirs) for name, theirs in pairs if name in map(_fold, shape.columns)}
        self.renames: dict[str, list[str]] = {}
        self.names: list[list[str]] = []
        for ours in shape.columns:
            spellings = _spellings(shape, ours)
            self.renames[ours] = [theirs for name, theirs in pairs if name in spellings]
            # A glossary's `tag` may stand in for the posts' `tags`, but only where they have no other.
            exact = [_fold(theirs) for name, theirs in pairs if name == spellings[0]]
            self.names.append(
                exact + [name for name in (*spellings, *map(_fold, self.renames[ours])) if name not in taken]
            )

    def find(self, header: Sequence[str]) -> list[int]:
        """The position of each of our columns, or -1. Of two columns with one name, the first is used."""
        folded = [_fold(name) for name in header]
        positions = [next((folded.index(name) for name in names if name in folded), -1) for names in self.names]
        if self.suffice(positions):
            for renames, at in zip(self.renames.values(), positions, strict=True):
                self.used.update(name for name in map(_fold, renames) if at >= 0 and name == folded[at])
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
