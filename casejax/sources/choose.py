"""Decides which spooled posts stay, from their integer keys alone: the texts never meet in one process."""

from collections import Counter
from pathlib import Path

import numpy as np

from casejax.sources.spool import FATES, KEPT, NO_SCORE, NOT_TOP, REPEATED, Labels, Part, column, write_choice


def _firsts(*columns: np.ndarray) -> np.ndarray:
    """Marks the first row of each run of equal rows."""
    first = np.ones(len(columns[0]), bool)
    first[1:] = np.any([values[1:] != values[:-1] for values in columns], axis=0)
    return first


class _TagTable:
    """The labels of all parts, sorted by key."""

    def __init__(self, labels: list[Labels]) -> None:
        ids: dict[str, int] = {}
        tags = np.concatenate(
            [np.array([ids.setdefault(name, len(ids)) for name in each.names], np.int32)[each.tags] for each in labels]
        )
        keys = np.concatenate([each.keys for each in labels])
        order = np.lexsort((tags, keys))
        # Several parts may give one label. Its tags keep their order, as the first is the most specific.
        distinct = np.sort(order[_firsts(keys[order], tags[order])])
        order = distinct[np.argsort(keys[distinct], kind="stable")]
        self.names, self.keys, self.tags = list(ids), keys[order], tags[order]

    def sizes(self, labels: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.keys, labels, "right") - np.searchsorted(self.keys, labels)

    def look_up(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many tags each label has, and all of those tags end to end."""
        sizes = self.sizes(labels)
        shifts = np.searchsorted(self.keys, labels) - (np.cumsum(sizes) - sizes)
        return sizes, self.tags[np.repeat(shifts, sizes) + np.arange(sizes.sum())]


def _mark_repeats(parts: list[Part], table: _TagTable, fates: np.ndarray) -> None:
    """Of equal texts the one with most tags stays, then the lowest thread: the order of the rows plays no part."""
    alive = np.flatnonzero(fates == KEPT)
    digests = column(parts, "digest")
    ordered = np.sort(digests[alive])
    copies = alive[np.isin(digests[alive], ordered[~_firsts(ordered)])]
    digests, threads, labels = digests[copies], column(parts, "thread")[copies], column(parts, "label")[copies]
    order = np.lexsort((labels, threads, threads < 0, -table.sizes(labels), digests))
    fates[copies[order[~_firsts(digests[order])]]] = REPEATED


def _mark_lesser_threads(parts: list[Part], table: _TagTable, fates: np.ndarray, top: int) -> None:
    """A thread stays if it is among the best `top` of any of its tags. Posts without tags compete with nothing."""
    keys, seen, threads = np.unique(column(parts, "thread"), return_index=True, return_inverse=True)
    scores = np.full(len(keys), NO_SCORE, np.int32)
    np.maximum.at(scores, threads, column(parts, "score"))
    best_first = np.lexsort((np.where(scores == NO_SCORE, seen, keys), -scores))
    ranks = np.argsort(best_first)[threads]

    labels = column(parts, "label")
    tagged = np.flatnonzero((fates == KEPT) & (table.sizes(labels) > 0))
    order = tagged[np.lexsort((labels[tagged], ranks[tagged]))]
    order = order[_firsts(ranks[order], labels[order])]
    sizes, tags = table.look_up(labels[order])
    tags, tag_ranks = np.divmod(np.unique(tags * np.int64(len(keys)) + np.repeat(ranks[order], sizes)), len(keys))
    places = np.arange(len(tags)) - np.searchsorted(tags, tags)
    fates[tagged[~np.isin(ranks[tagged], tag_ranks[places < top])]] = NOT_TOP


def choose_posts(parts: list[Part], top_threads: int | None) -> tuple[list[Path], Counter[str]]:
    """Completes the parts and counts each row's fate. Returns those that hold posts, and the posts of each tag."""
    if not any(len(part.rows) for part in parts):
        return [], Counter()
    table = _TagTable([part.labels for part in parts])
    fates = column(parts, "fate")
    _mark_repeats(parts, table, fates)
    if top_threads is not None:
        _mark_lesser_threads(parts, table, fates, top_threads)

    paths, totals = [], np.zeros(len(table.names), np.int64)
    for part, own in zip(parts, np.split(fates, np.cumsum([len(part.rows) for part in parts])[:-1]), strict=True):
        for kind, counter in enumerate(part.kinds):
            counts = np.bincount(own[part.rows["kind"] == kind], minlength=len(FATES)).tolist()
            counter.update({fate: count for fate, count in zip(FATES, counts, strict=True) if count})
        kept = np.flatnonzero(own == KEPT)
        if len(kept):
            sizes, tags = table.look_up(part.rows["label"][kept])
            write_choice(part.path, kept, part.rows["thread"][kept], sizes, tags, table.names)
            totals += np.bincount(tags, minlength=len(totals))
            paths.append(part.path)
        else:
            part.path.unlink(missing_ok=True)
    return paths, Counter({name: total for name, total in zip(table.names, totals.tolist(), strict=True) if total})
