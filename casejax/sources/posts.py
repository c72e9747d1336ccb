"""Tables of posts, and tables that only give posts their tags."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from casejax.sources import prose
from casejax.sources.cells import ITEM, NEXT_COLUMN, Row
from casejax.sources.records import FileReport
from casejax.sources.shapes import POSTS, TEXT_COLUMNS
from casejax.sources.spool import (
    NO_ID,
    NO_SCORE,
    NO_TAGS,
    SpooledPart,
    TagLists,
    batches,
    digest,
    make_tag_lists,
    part_paths,
    write_part,
)
from casejax.sources.tables import read_rows
from casejax.sources.tags import spaces_separate, split_tags
from casejax.sources.threads import LINK, NAMES_ITSELF, NAMES_POST, NAMES_THREAD, SpooledTable, combine
from casejax.support.parallel import Map

# pandas writes whole numbers as 12.0 once a column has a gap.
_WHOLE = re.compile(r"(-?[0-9]{1,18})(?:[.,]0+)?")
_NULLS = frozenset({"0", "false", "na", "n/a", "nan", "null", "none", "<na>", "nat", "\\n"})
_TAG_WIKIS_AND_OTHERS = range(3, 100)
_TAGS = list(POSTS.columns).index("tags")


class _Cells(NamedTuple):
    """The columns of `POSTS`, in its order."""

    title: str
    body: str
    text: str
    tags: str
    id: str
    parent_id: str
    post_id: str
    thread_id: str
    score: str
    post_number: str
    post_type_id: str
    deletion_date: str


def _number(cell: str) -> int:
    """An id as a number, whatever it looks like."""
    if not cell:
        return NO_ID
    if cell.isdecimal() and len(cell) <= 18:
        return int(cell)
    if number := _WHOLE.fullmatch(cell):
        return int(number[1])
    return NO_ID if cell.lower() in _NULLS else digest(cell)


def parse_score(cell: str) -> int:
    try:
        return max(NO_SCORE + 1, min(round(float(cell)), -NO_SCORE)) if cell else NO_SCORE
    except ValueError, OverflowError:
        return NO_SCORE


def _link(row: _Cells) -> tuple[int, int, int]:
    """The id by which replies name the row, the id that leads to its thread, and what that second id names."""
    own = _number(row.id)
    if not (row.thread_id or row.post_id or row.parent_id):
        return own, own, NAMES_ITSELF
    thread, post, parent = _number(row.thread_id), _number(row.post_id), _number(row.parent_id)
    if thread != NO_ID:
        return post if own == NO_ID else own, thread, NAMES_THREAD
    if post != NO_ID and own != NO_ID:
        # Comments are numbered apart from posts, so a comment's own id must not be taken for a post's.
        return NO_ID, post, NAMES_POST
    if parent not in (NO_ID, 0):
        return post if own == NO_ID else own, parent, NAMES_POST
    if post != NO_ID:
        return (post, post, NAMES_ITSELF) if row.title or row.tags else (NO_ID, post, NAMES_POST)
    return own, own, NAMES_ITSELF


def _shown_id(row: _Cells) -> str:
    """A comment has that of its post."""
    cell = row.post_id or row.id
    return cell if cell.isdecimal() or not (number := _WHOLE.fullmatch(cell)) else number[1]


def _prose(row: _Cells) -> str:
    pieces = []
    # Discourse repeats a topic's title on each of its posts.
    if row.title and not (row.post_number and _number(row.post_number) > 1):
        pieces.append(prose.from_title(row.title.replace(ITEM, " ")))
    if row.body:
        pieces.append(prose.from_body(row.body.replace(ITEM, "\n\n")))
    if row.text:
        pieces += [prose.from_body(text.replace(ITEM, "\n\n")) for text in row.text.split(NEXT_COLUMN)]
    return pieces[0] if len(pieces) == 1 else "\n".join(filter(None, dict.fromkeys(pieces)))


def _spool_rows(job: tuple[Path, list[Row], tuple[str, bool]]) -> tuple[SpooledPart, np.ndarray, TagLists]:
    path, rows, (file, by_space) = job
    texts, ids, threads, scores, links, tagged, thread_tags = [], [], [], [], [], [], []
    file_name = Path(file).name
    for position, (line, cells) in enumerate(rows):
        row = _Cells._make(cells)
        own, thread, names = _link(row)
        if row.tags and (tags := split_tags(row.tags, f"{file}, line {line}", by_space)):
            tagged.append((position, tags))
            if thread != NO_ID and names != NAMES_POST:
                thread_tags.append((thread, tags))
        texts.append(_prose(row))
        ids.append(_shown_id(row) or f"{file_name}:{line}")
        threads.append(thread)
        scores.append(NO_SCORE if names == NAMES_POST else parse_score(row.score))
        links.append((own, names))
    part = write_part(path, texts, ids, make_tag_lists([]), thread=threads, score=scores, tag_key=NO_TAGS)

    # A query that joins posts to tags gives a copy of the post for each tag. With one key, they pool their tags.
    copies = combine(part.rows["thread"], part.rows["digest"]).tolist()
    keys = [digest("\n".join(tags)) if threads[at] == NO_ID else copies[at] for at, tags in tagged]
    part.rows["tag_key"][[at for at, _ in tagged]] = keys
    tag_lists = make_tag_lists(dict.fromkeys(zip(keys, (tags for _, tags in tagged), strict=True)))
    return part._replace(tag_lists=tag_lists), np.array(links, LINK), make_tag_lists(thread_tags)


def _without_skipped(rows: Iterator[Row], report: FileReport) -> Iterator[Row]:
    """Leaves out the rows that a dump's reader would: an export of its Posts table has them too."""
    for row in rows:
        post_type, deleted = row[1][-2:]
        if deleted and deleted.lower() not in _NULLS:
            report.outcomes["deleted"] += 1
        elif post_type and _number(post_type) in _TAG_WIKIS_AND_OTHERS:
            report.outcomes["no question or answer"] += 1
        else:
            yield row


def _thread_tags(
    rows: Iterator[Row], file: str, by_space: bool, report: FileReport
) -> Iterator[tuple[int, tuple[str, ...]]]:
    for line, cells in rows:
        thread, tags = _link(_Cells._make(cells))[1], split_tags(cells[_TAGS], f"{file}, line {line}", by_space)
        report.outcomes["no id" if thread == NO_ID else "kept" if tags else "no tag"] += 1
        if thread != NO_ID:
            yield thread, tags


def spool_table(
    path: Path, columns: Mapping[str, str], folder: Path, map_parts: Map, report: FileReport
) -> SpooledTable:
    by_space, rows = spaces_separate(_without_skipped(read_rows(path, POSTS, columns, report), report), _TAGS)
    if report.used and not report.used.keys() & TEXT_COLUMNS:
        # A column named Tag holds one tag a row, which may have spaces in it.
        by_space &= report.used["tags"][0].lower().endswith("s")
        pairs = batches(_thread_tags(rows, str(path), by_space, report), lambda _: 0)
        return SpooledTable(str(path), [], [], [make_tag_lists(batch) for batch in pairs])
    lists = batches(rows, lambda row: len(row[1][0]) + len(row[1][1]) + len(row[1][2]))
    table = SpooledTable(str(path), [], [], [])
    for part, links, tags in map_parts(
        _spool_rows, zip(part_paths(folder), lists, itertools.repeat((str(path), by_space)))
    ):
        table.parts.append(part._replace(reports=[report]))
        table.links.append(links)
        table.thread_tags.append(tags)
    return table
