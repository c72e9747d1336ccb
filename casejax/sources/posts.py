"""Tables of posts."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path

from casejax.sources import prose
from casejax.sources.cells import ITEM, Row
from casejax.sources.records import FileReport
from casejax.sources.shapes import POSTS
from casejax.sources.spool import (
    NO_SCORE,
    MapParts,
    SpooledPart,
    SpooledSource,
    batches,
    digest,
    part_paths,
    write_posts,
)
from casejax.sources.tables import read_rows
from casejax.sources.tags import spaces_separate, split_tags

# pandas writes whole numbers as 12.0 once a column has a gap.
_WHOLE = re.compile(r"(-?[0-9]{1,18})(?:[.,]0+)?")


def _thread(cell: str) -> int:
    if not cell:
        return -1
    number = _WHOLE.fullmatch(cell)
    return int(number[1]) if number else digest(cell)


def parse_score(cell: str) -> int:
    try:
        return max(NO_SCORE + 1, min(round(float(cell)), -NO_SCORE)) if cell else NO_SCORE
    except (ValueError, OverflowError):
        return NO_SCORE


def _spool_rows(job: tuple[Path, list[Row], tuple[str, bool]]) -> SpooledPart:
    path, rows, (name, by_space) = job
    posts, scores = [], []
    for line, (title, body, text, tags, own_id, parent_id, post_id, thread_id, score, *_) in rows:
        own_id = own_id or thread_id or post_id
        pieces = [prose.from_title(title.replace(ITEM, " "))]
        pieces += [prose.from_body(each.replace(ITEM, "\n\n")) for each in (body, text) if each]
        own_tags = split_tags(tags, f"{name}, line {line}", by_space) if tags else ()
        posts.append((_thread(parent_id or own_id), own_tags, "\n".join(filter(None, dict.fromkeys(pieces)))))
        scores.append(NO_SCORE if parent_id else parse_score(score))
    return write_posts(path, posts, score=scores)


def spool_table(
    path: Path, columns: Mapping[str, str], folder: Path, map_parts: MapParts, report: FileReport
) -> SpooledSource:
    by_space, rows = spaces_separate(read_rows(path, POSTS, columns, report), list(POSTS.columns).index("tags"))
    lists = batches(rows, lambda row: len(row[1][0]) + len(row[1][1]) + len(row[1][2]))
    jobs = zip(part_paths(folder), lists, itertools.repeat((str(path), by_space)))
    return SpooledSource([part._replace(reports=[report]) for part in map_parts(_spool_rows, jobs)])
