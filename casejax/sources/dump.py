"""The rows of a Stack Exchange dump, as posts with their question's tags and as definitions."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from casejax.sources import prose
from casejax.sources.posts import parse_score
from casejax.sources.records import Definition, Tally
from casejax.sources.site import DUMP_FILES, DumpFile
from casejax.sources.spool import (
    NO_PARENT,
    NO_SCORE,
    SpooledPart,
    SpooledSource,
    column,
    make_tag_lists,
    part_paths,
    write_part,
)
from casejax.sources.tags import split_tags
from casejax.sources.xml_rows import Piece, number, parse_rows, place, split_xml
from casejax.support.parallel import Map
from casejax.text.tokens import check_name

_QUESTIONS, _ANSWERS, _EXCERPTS = "Posts.xml: questions", "Posts.xml: answers", "Posts.xml: tag excerpts"
_OTHERS = "Posts.xml: other rows"
_TYPES = {"1": _QUESTIONS, "2": _ANSWERS, "4": _EXCERPTS}
_LAST_REAL_ID = 1_000_000_000


class _Spooled(NamedTuple):
    part: SpooledPart
    ids: np.ndarray
    excerpts: list[tuple[int, str]]
    skipped: Counter[tuple[str, str]]


def _spool_posts(job: tuple[Path, Piece]) -> _Spooled:
    path, piece = job
    texts, keys, tags, excerpts = [], [], [], []
    skipped: Counter[tuple[str, str]] = Counter()
    for row in parse_rows(piece):
        get = row.get
        kind, own_id = _TYPES.get(get("PostTypeId"), _OTHERS), number(piece, row, "Id")
        if kind == _OTHERS:
            # A wiki opens with its tag's definition, which may be a test question.
            skipped[kind, "tag wiki" if get("PostTypeId") == "5" else "other type of post"] += 1
        elif get("DeletionDate") or not own_id:
            skipped[kind, "deleted" if own_id else "no id"] += 1
        elif own_id > _LAST_REAL_ID:
            skipped[kind, "invented by the dump's makers"] += 1
        elif kind == _EXCERPTS:
            excerpts.append((own_id, prose.from_title(get("Body", ""))))
        elif kind == _ANSWERS:
            texts.append(prose.from_html(get("Body", "")))
            keys.append((own_id, number(piece, row, "ParentId"), NO_SCORE, 1))
        else:
            texts.append(f"{prose.from_title(get('Title', ''))}\n{prose.from_html(get('Body', ''))}".strip())
            keys.append((own_id, own_id, parse_score(get("Score", "")), 0))
            tags.append((own_id, split_tags(get("Tags", "").strip(), place(piece, row), by_space=True)))
    ids, threads, scores, kinds = np.array(keys, np.int64).reshape(-1, 4).T
    part = write_part(
        path, texts, [*map(str, ids.tolist())], make_tag_lists(tags), thread=threads, score=scores, kind=kinds
    )
    return _Spooled(part, ids.copy(), excerpts, skipped)


def _spool_comments(job: tuple[Path, Piece]) -> tuple[SpooledPart, int]:
    path, piece = job
    rows = parse_rows(piece)
    alive = [row for row in rows if not row.get("DeletionDate")]
    texts = [prose.from_markdown(row.get("Text", "")) for row in alive]
    posts = [number(piece, row, "PostId") for row in alive]
    part = write_part(path, texts, [*map(str, posts)], make_tag_lists([]), thread=posts)
    return part, len(rows) - len(alive)


def _join(parts: list[SpooledPart], ids: np.ndarray, threads: np.ndarray) -> None:
    """Each row names a post by id in its `thread`; it gets that post's thread, and so its tags."""
    order = np.argsort(ids)
    ids, threads = np.append(ids[order], np.iinfo(np.int64).max), np.append(threads[order], 0)
    for rows in (part.rows for part in parts):
        at = np.searchsorted(ids, rows["thread"])
        found = ids[at] == rows["thread"]
        rows["outcome"][~found] = NO_PARENT
        rows["thread"] = rows["tag_key"] = np.where(found, threads[at], 0)


def _pieces(file: DumpFile) -> Iterator[Piece]:
    return split_xml(file.chunks(), str(file))


def _read_tags(file: DumpFile, outcomes: Counter[str]) -> list[tuple[str, int]]:
    tags = []
    for piece in _pieces(file):
        for row in parse_rows(piece):
            name = check_name(row.get("TagName", "").strip(), place(piece, row))
            outcomes["kept" if name else "no name"] += 1
            if name:
                tags.append((name, number(piece, row, "ExcerptPostId")))
    return tags


def _define(tags: list[tuple[str, int]], excerpts: list[tuple[int, str]], outcomes: Counter[str]) -> list[Definition]:
    owners = defaultdict(list)
    for name, excerpt_id in tags:
        owners[excerpt_id].append(name)
    outcomes.update("empty" if not text else "kept" if key in owners else "no tag" for key, text in excerpts)
    return sorted({Definition(name, text) for key, text in excerpts if text for name in owners.get(key, ())})


def spool_dump(dump_files: dict[str, DumpFile], folder: Path, map_parts: Map, tally: Tally) -> SpooledSource:
    paths, reports = part_paths(folder), [tally.of(_QUESTIONS), tally.of(_ANSWERS)]
    tags = _read_tags(dump_files["Tags.xml"], tally.of("Tags.xml").outcomes) if "Tags.xml" in dump_files else []
    spooled: list[_Spooled] = list(map_parts(_spool_posts, zip(paths, _pieces(dump_files["Posts.xml"]), strict=False)))
    for each in spooled:
        for (kind, outcome), count in each.skipped.items():
            tally.of(kind).outcomes[outcome] += count
    definitions = _define(
        tags, [excerpt for each in spooled for excerpt in each.excerpts], tally.of(_EXCERPTS).outcomes
    )

    parts = [each.part._replace(reports=reports) for each in spooled]
    ids = np.concatenate([each.ids for each in spooled])
    question_ids = ids[column(parts, "kind") == 0]
    _join(parts, question_ids, question_ids)
    if "Comments.xml" in dump_files:
        report, comments = tally.of("Comments.xml"), []
        for part, deleted in map_parts(_spool_comments, zip(paths, _pieces(dump_files["Comments.xml"]), strict=False)):
            comments.append(part._replace(reports=[report]))
            report.outcomes += Counter(deleted=deleted)
        joined = column(parts, "outcome") != NO_PARENT
        _join(comments, ids[joined], column(parts, "thread")[joined])
        parts += comments

    for name, loss in zip(DUMP_FILES[1:], ("comments", "tag definitions"), strict=True):
        if name not in dump_files:
            tally.notes.append(f"the dump has no {name}, so it gives no {loss}")
    return SpooledSource(parts, definitions, [name for name, _ in tags])
