"""Finds a shape's columns under the names that a user's table has."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from casejax.errors import InputError
from casejax.sources.cells import NEXT_COLUMN, to_cell
from casejax.sources.records import FileReport
from casejax.sources.shapes import POSTS, SHAPES, Shape

# As in `tag_2`, `Labels.1`, `tags[0]` and `labels/0/name`.
_NUMBERING = re.compile(r"(?<=[^\W\d])(?:[./\[(#]?\d{1,4}[\])]?)?(?:[./]name)?$")
_ROW_NUMBERS = "", "unnamed:0", "index"


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold().removeprefix("fields.")


def _spellings(shape: Shape, ours: str) -> list[str]:
    return [_fold(name) for name in (ours, *shape.columns[ours])]


def _pairs(mapping: Mapping[str, str], shape: Shape) -> list[tuple[str, str]]:
    """Each of our names with the user's, whichever way round they were given."""
    shapes = [*SHAPES, shape]
    main = {_fold(ours): ours for each in shapes for ours in each.columns}
    known = {name for each in shapes for ours in each.columns for name in _spellings(each, ours)}
    pairs = []
    for key, value in mapping.items():
        backwards = _fold(key) not in known or (_fold(key) not in main and _fold(value) in main)
        if backwards and _fold(value) not in known:
            names = ", ".join(sorted(main.values()))
            raise InputError(f"data.columns: neither {key!r} nor {value!r} is one of {names}")
        pairs.append((value, key) if backwards else (key, value))
    return pairs


class ColumnMapping(dict[str, str]):
    """`data.columns`, remembering which entries were used: one table may lack a column, but not every table."""

    def __init__(self, columns: Mapping[str, str], optional: Mapping[str, str] = {}) -> None:
        """No table need use the `optional` entries."""
        super().__init__({**optional, **columns})
        self.used: set[tuple[str, str]] = set(_pairs(optional, POSTS))

    def check_all_used(self) -> None:
        for ours, theirs in _pairs(self, POSTS):
            if (ours, theirs) not in self.used:
                raise InputError(
                    f"data.columns: no table has a column named {theirs!r} to read as {ours!r}: "
                    "check its spelling, or remove it"
                )


class Match(NamedTuple):
    """What a header has of a shape."""

    positions: dict[str, list[int]]
    """Where each of our columns is, for those that it has."""
    is_enough: bool


class ColumnFinder:
    """Matches the headers of one file, and notes in its report which columns were read."""

    def __init__(self, shape: Shape, mapping: Mapping[str, str], file: str, report: FileReport) -> None:
        self.shape, self.file, self.report = shape, file, report
        self.has_enough = False
        """Whether any header read so far had the columns that the shape needs."""
        self._used = mapping.used if isinstance(mapping, ColumnMapping) else set()
        pairs = _pairs(mapping, shape)
        self._mapped = {
            ours: [pair for pair in pairs if _fold(pair[0]) in _spellings(shape, ours)] for ours in shape.columns
        }
        taken = {_fold(theirs) for ours, theirs in pairs if _fold(ours) in map(_fold, shape.columns)}
        self._firm_names, self._other_names = {}, {}
        for ours in shape.columns:
            own, *others = _spellings(shape, ours)
            exact = [_fold(theirs) for name, theirs in self._mapped[ours] if _fold(name) == own]
            self._firm_names[ours] = exact if own in taken else [*exact, own]
            # A glossary's `tag` may stand in for the posts' `tags`, but only where they have no other.
            others += [_fold(theirs) for _, theirs in self._mapped[ours]]
            self._other_names[ours] = [name for name in others if name not in taken]
        # Each row of JSON brings a header of its own, but few of them differ.
        self.match = functools.lru_cache(256)(self._match)
        self._fields = functools.lru_cache(256)(self._read_fields)

    def _match(self, header: tuple[str, ...]) -> Match:
        shape, folded = self.shape, [_fold(name[:200]) for name in header]
        stems = [_NUMBERING.sub("", name) for name in folded]

        def find(ours: str, names: list[str]) -> list[int]:
            for name in names:
                if ours in shape.repeatable and (name in folded or name in stems):
                    found = [at for at in range(len(header)) if name in (folded[at], stems[at])]
                    return sorted(found, key=lambda at: (len(folded[at]), folded[at]))
                if name in folded:
                    return [folded.index(name)]
            return []

        positions = {ours: found for ours in shape.columns if (found := find(ours, self._firm_names[ours]))}
        for ours in shape.columns:
            is_open = ours not in positions and shape.gives_way.get(ours) not in positions
            if is_open and (found := find(ours, self._other_names[ours])):
                positions[ours] = found

        def has(groups: tuple[tuple[str, ...], ...]) -> bool:
            return bool(groups) and all(positions.keys() & group for group in groups)

        known = sum(map(len, positions.values())) + sum(name in _ROW_NUMBERS for name in folded)
        return Match(positions, has(shape.needs) or (has(shape.or_only) and known >= len(header)))

    def read_header(self, header: tuple[str, ...]) -> list[tuple[int, list[int]]]:
        """Takes this as a header of the file. Returns each column's place in the shape, and its places in a row."""
        match = self.match(header)
        self.has_enough |= match.is_enough
        for ours, found in match.positions.items():
            names = [header[at].strip() for at in found]
            self.report.use(ours, names)
            folded = {form for name in map(_fold, names) for form in (name, _NUMBERING.sub("", name))}
            self._used.update(pair for pair in self._mapped[ours] if _fold(pair[1]) in folded)
        read = {at for found in match.positions.values() for at in found}
        self.report.ignore(name.strip() for at, name in enumerate(header) if at not in read)
        return [
            (place, match.positions[ours]) for place, ours in enumerate(self.shape.columns) if ours in match.positions
        ]

    def _read_fields(self, header: tuple[str, ...]) -> list[tuple[int, list[str]]]:
        return [(place, [header[at] for at in found]) for place, found in self.read_header(header)]

    def cells_of(self, row: dict[str, Any], line: int) -> list[str] | InputError:
        """The cells of a row that names its own fields."""
        cells = [""] * len(self.shape.columns)
        for place, fields in self._fields(tuple(row)):
            try:
                if len(fields) == 1:
                    cells[place] = to_cell(row[fields[0]])
                else:
                    cells[place] = NEXT_COLUMN.join(filter(None, (to_cell(row[field]) for field in fields)))
            except TypeError, RecursionError:
                return InputError(f"{self.file}, line {line}: {fields[0]!r} is nested: give text, or a list of texts")
        return cells

    def missing(self, header: Sequence[str]) -> InputError:
        wanted = " and ".join(
            " or ".join(repr(name) for ours in group for name in (*(theirs for _, theirs in self._mapped[ours]), ours))
            for group in self.shape.needs
        )
        found = ", ".join(repr(name[:40]) for name in header[:20]) or "nothing"
        return InputError(
            f"{self.file}: needs the columns {wanted}, but has {found}: "
            "name them in its header, or map them in data.columns"
        )
