"""The rows of a Stack Exchange dump, as posts with their question's tags and as definitions."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from casejax.sources import prose
from casejax.sources.posts import parse_score
from casejax.sources.records import Definition, Tally
from casejax.sources.site import TABLES, Table
from casejax.sources.spool import (
    NO_PARENT,
    NO_SCORE,
    Corpus,
    MapParts,
    Part,
    column,
    make_labels,
    part_paths,
    write_part,
)
from casejax.sources.tags import split_tags
from casejax.sources.xml_rows import Piece, number, parse_rows, place, split_xml
from casejax.text.tokens import check_name

_QUESTIONS, _ANSWERS, _EXCERPTS = "Posts.xml: questions", "Posts.xml: answers", "Posts.xml: tag excerpts"
_OTHERS = "Posts.xml: other rows"
_TYPES = {"1": _QUESTIONS, "2": _ANSWERS, "4": _EXCERPTS}


class _Spooled(NamedTuple):
    part: Part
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
    part = write_part(path, texts, make_labels(tags), thread=threads, score=scores, kind=kinds)
    return _Spooled(part, ids.copy(), excerpts, skipped)


def _spool_comments(job: tuple[Path, Piece]) -> tuple[Part, int]:
    path, piece = job
    rows = parse_rows(piece)
    alive = [row for row in rows if not row.get("DeletionDate")]
    texts = [prose.from_markdown(row.get("Text", "")) for row in alive]
    part = write_part(path, texts, make_labels([]), thread=[number(piece, row, "PostId") for row in alive])
    return part, len(rows) - len(alive)


def _join(parts: list[Part], ids: np.ndarray, threads: np.ndarray) -> None:
    """Each row names a post by id in its `thread`; it gets that post's thread, and so its tags."""
    order = np.argsort(ids)
    ids, threads = np.append(ids[order], np.iinfo(np.int64).max), np.append(threads[order], 0)
    for rows in (part.rows for part in parts):
        at = np.searchsorted(ids, rows["thread"])
        found = ids[at] == rows["thread"]
        rows["fate"][~found] = NO_PARENT
        rows["thread"] = rows["label"] = np.where(found, threads[at], 0)


def _pieces(table: Table) -> Iterator[Piece]:
    return split_xml(table.chunks(), str(table))


def _read_tags(table: Table, fates: Counter[str]) -> list[tuple[str, int]]:
    tags = []
    for piece in _pieces(table):
        for row in parse_rows(piece):
            name = check_name(row.get("TagName", "").strip(), place(piece, row))
            fates["kept" if name else "no name"] += 1
            if name:
                tags.append((name, number(piece, row, "ExcerptPostId")))
    return tags


def _define(tags: list[tuple[str, int]], excerpts: list[tuple[int, str]], fates: Counter[str]) -> list[Definition]:
    owners = defaultdict(list)
    for name, excerpt_id in tags:
        owners[excerpt_id].append(name)
    fates.update("empty" if not text else "kept" if key in owners else "no tag" for key, text in excerpts)
    return sorted({Definition(name, text) for key, text in excerpts if text for name in owners.get(key, ())})


def spool_dump(tables: dict[str, Table], folder: Path, map_parts: MapParts, tally: Tally) -> Corpus:
    paths, kinds = part_paths(folder), [tally.of(_QUESTIONS).outcomes, tally.of(_ANSWERS).outcomes]
    tags = _read_tags(tables["Tags.xml"], tally.of("Tags.xml").outcomes) if "Tags.xml" in tables else []
    spooled: list[_Spooled] = list(map_parts(_spool_posts, zip(paths, _pieces(tables["Posts.xml"]), strict=False)))
    for each in spooled:
        for (kind, fate), count in each.skipped.items():
            tally.of(kind).outcomes[fate] += count
    definitions = _define(
        tags, [excerpt for each in spooled for excerpt in each.excerpts], tally.of(_EXCERPTS).outcomes
    )

    parts = [each.part._replace(kinds=kinds) for each in spooled]
    ids = np.concatenate([each.ids for each in spooled])
    question_ids = ids[column(parts, "kind") == 0]
    _join(parts, question_ids, question_ids)
    if "Comments.xml" in tables:
        fates, comments = tally.of("Comments.xml").outcomes, []
        for part, deleted in map_parts(_spool_comments, zip(paths, _pieces(tables["Comments.xml"]), strict=False)):
            comments.append(part._replace(kinds=[fates]))
            fates += Counter(deleted=deleted)
        joined = column(parts, "fate") != NO_PARENT
        _join(comments, ids[joined], column(parts, "thread")[joined])
        parts += comments

    for name, loss in zip(TABLES[1:], ("comments", "tag definitions"), strict=True):
        if name not in tables:
            tally.notes.append(f"the dump has no {name}, so it gives no {loss}")
    return Corpus(parts, definitions, [name for name, _ in tags])
