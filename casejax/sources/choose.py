"""Decides which spooled posts stay, from their integer keys alone: the texts never meet in one process."""

from collections import Counter
from pathlib import Path

import numpy as np

from casejax.sources.spool import (
    KEPT,
    NO_SCORE,
    NOT_TOP,
    OUTCOMES,
    REPEATED,
    SpooledPart,
    SpooledSource,
    column,
    read_part,
    write_choice,
)
from casejax.sources.tag_index import TagIndex, firsts

_SAMPLES, _SAMPLE_CHARACTERS = 10, 300


def _mark_repeats(parts: list[SpooledPart], index: TagIndex, outcomes: np.ndarray) -> None:
    """Of equal texts the one with most tags stays, then the lowest thread: the order of the rows plays no part."""
    alive = np.flatnonzero(outcomes == KEPT)
    digests = column(parts, "digest")
    ordered = np.sort(digests[alive])
    copies = alive[np.isin(digests[alive], ordered[~firsts(ordered)])]
    digests, threads, tag_keys = digests[copies], column(parts, "thread")[copies], column(parts, "tag_key")[copies]
    order = np.lexsort((tag_keys, threads, threads < 0, -index.sizes(tag_keys), digests))
    outcomes[copies[order[~firsts(digests[order])]]] = REPEATED


def _mark_lesser_threads(parts: list[SpooledPart], index: TagIndex, outcomes: np.ndarray, top: int) -> None:
    """A thread stays if it is among the best `top` of any of its tags. Posts without tags compete with nothing."""
    keys, seen, threads = np.unique(column(parts, "thread"), return_index=True, return_inverse=True)
    scores = np.full(len(keys), NO_SCORE, np.int32)
    np.maximum.at(scores, threads, column(parts, "score"))
    best_first = np.lexsort((np.where(scores == NO_SCORE, seen, keys), -scores))
    ranks = np.argsort(best_first)[threads]

    tag_keys = column(parts, "tag_key")
    tagged = np.flatnonzero((outcomes == KEPT) & (index.sizes(tag_keys) > 0))
    order = tagged[np.lexsort((tag_keys[tagged], ranks[tagged]))]
    order = order[firsts(ranks[order], tag_keys[order])]
    sizes, tags = index.look_up(tag_keys[order])
    tags, tag_ranks = np.divmod(np.unique(tags * np.int64(len(keys)) + np.repeat(ranks[order], sizes)), len(keys))
    places = np.arange(len(tags)) - np.searchsorted(tags, tags)
    outcomes[tagged[~np.isin(ranks[tagged], tag_ranks[places < top])]] = NOT_TOP


def _take_samples(part: SpooledPart, kept: np.ndarray) -> None:
    """Gives the beginnings of a few posts to each report that has none yet."""
    for kind, report in enumerate(part.reports):
        if not report.samples and len(places := np.flatnonzero(part.rows["kind"][kept] == kind)):
            posts = read_part(part.path)
            chosen = [posts[place] for place in places[:: -(-len(places) // _SAMPLES)]]
            report.samples = [post._replace(text=post.text[:_SAMPLE_CHARACTERS]) for post in chosen]


def choose_posts(sources: list[SpooledSource], top_threads: int | None) -> tuple[list[Path], Counter[str]]:
    """Completes the parts and counts each row's outcome. Returns those that hold posts, and the posts of each tag."""
    parts = [part for source in sources for part in source.parts]
    if not any(len(part.rows) for part in parts):
        return [], Counter()
    index = TagIndex([part.tag_lists for part in parts] + [lists for source in sources for lists in source.tag_lists])
    outcomes = column(parts, "outcome")
    _mark_repeats(parts, index, outcomes)
    if top_threads is not None:
        _mark_lesser_threads(parts, index, outcomes, top_threads)

    paths, totals = [], np.zeros(len(index.names), np.int64)
    for part, own in zip(parts, np.split(outcomes, np.cumsum([len(part.rows) for part in parts])[:-1]), strict=True):
        for kind, report in enumerate(part.reports):
            counts = np.bincount(own[part.rows["kind"] == kind], minlength=len(OUTCOMES)).tolist()
            report.outcomes.update({outcome: count for outcome, count in zip(OUTCOMES, counts, strict=True) if count})
        kept = np.flatnonzero(own == KEPT)
        if len(kept):
            sizes, tags = index.look_up(part.rows["tag_key"][kept])
            write_choice(part.path, kept, part.rows["thread"][kept], sizes, tags, index.names)
            totals += np.bincount(tags, minlength=len(totals))
            paths.append(part.path)
            _take_samples(part, kept)
        else:
            part.path.unlink(missing_ok=True)
    return paths, Counter({name: total for name, total in zip(index.names, totals.tolist(), strict=True) if total})
