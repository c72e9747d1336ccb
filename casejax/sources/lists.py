"""The inputs that fit in memory: definitions, candidates, synonyms and outside counts."""

import array
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from casejax.errors import InputError
from casejax.sources import prose, shapes
from casejax.sources.cells import ITEM, Row
from casejax.sources.files import read_lines
from casejax.sources.records import Definition, FileReport, PairCounts
from casejax.sources.tables import read_rows
from casejax.text.tokens import LONGEST_NAME, check_name

_COUNT = re.compile(r"(\d{1,15}|\d{1,3}(?:[,'\s]\d{3}){1,4}|\d{1,3}(?:\.\d{3}){2,4})(?:[.,]00?)?")


def distinct[T](items: Iterable[T], outcomes: Counter[str]) -> list[T]:
    counts = Counter(items)
    outcomes += Counter({"kept": len(counts), "repeated": counts.total() - len(counts)})
    return list(counts)


def _full_rows(path: Path, shape: shapes.Shape, columns: Mapping[str, str], report: FileReport) -> Iterator[Row]:
    """The rows that have every cell. All cells but a `text` are short."""
    for line, cells in read_rows(path, shape, columns, report):
        joined = "".join(cells)
        if len(joined) > LONGEST_NAME:
            for column, cell in zip(shape.columns, cells, strict=True):
                if column != "text":
                    check_name(cell, f"{path}, line {line}")
        if not all(cells):
            report.outcomes[f"no {list(shape.columns)[cells.index('')]}"] += 1
        elif ITEM in joined:
            raise InputError(f"{path}, line {line}: a cell holds a list: give each value a row of its own")
        else:
            yield line, cells


def read_definitions(path: Path, columns: Mapping[str, str], report: FileReport) -> list[Definition]:
    rows = _full_rows(path, shapes.DEFINITIONS, columns, report)
    return distinct((Definition(tag, prose.from_title(text)) for _, (tag, text) in rows), report.outcomes)


def read_candidates(path: Path, report: FileReport) -> list[str]:
    lines = [
        check_name(" ".join(line.split()), f"{path}, line {number}") for number, line in enumerate(read_lines(path), 1)
    ]
    report.outcomes += Counter(empty=lines.count(""))
    if not any(lines):
        raise InputError(f"{path}: has no candidates: write one answer a line")
    return distinct(filter(None, lines), report.outcomes)


def read_synonyms(path: Path, columns: Mapping[str, str], report: FileReport) -> dict[str, str]:
    synonyms: dict[str, str] = {}
    for _, (alias, tag) in _full_rows(path, shapes.SYNONYMS, columns, report):
        report.outcomes["alias already listed" if alias in synonyms else "kept"] += 1
        synonyms.setdefault(alias, tag)
    return synonyms


def _count(cell: str, place: str) -> int:
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?(0?\d|1[0-4])", cell) and float(cell).is_integer():
        return int(float(cell))
    if not (match := _COUNT.fullmatch(cell)):
        raise InputError(f"{place}: the count {cell[:40]!r} is not a whole number from 0 up: write digits only")
    return int(re.sub(r"\D", "", match[1]))


def read_counts(path: Path, columns: Mapping[str, str], report: FileReport) -> PairCounts:
    ids: dict[str, int] = {}
    contexts, answers, counts = array.array("i"), array.array("i"), array.array("q")
    for line, (context, answer, count) in _full_rows(path, shapes.COUNTS, columns, report):
        contexts.append(ids.setdefault(context, len(ids)))
        answers.append(ids.setdefault(answer, len(ids)))
        counts.append(int(count) if count.isdecimal() and len(count) < 16 else _count(count, f"{path}, line {line}"))
    report.outcomes["kept"] += len(counts)
    return PairCounts(list(ids), np.array(contexts), np.array(answers), np.array(counts))
