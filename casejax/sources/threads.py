"""Joins the rows of all tables of posts into threads, and gives a row with no tags those of its thread."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from casejax.sources.spool import NO_ID, NO_TAGS, SpooledPart, SpooledSource, TagLists, column

# A row's own id, and what the id in its `thread` names.
LINK = np.dtype([("id", "i8"), ("names", "u1")])
NAMES_ITSELF, NAMES_THREAD, NAMES_POST = range(3)

_ANY_TABLE = 0
_DOUBLINGS = 20


class SpooledTable(NamedTuple):
    """One file. A table of ids and tags has no parts."""

    file: str
    parts: list[SpooledPart]
    links: list[np.ndarray]
    """For each part, a `LINK` for each row."""
    thread_tags: list[TagLists]
    """The tags that the file gives to threads, keyed by thread."""


def combine(first: np.ndarray, second: np.ndarray | int) -> np.ndarray:
    """A negative hash of each pair of numbers, so that it is no key of a dump's."""
    mixed = first.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(second).astype(np.uint64)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return -1 - (mixed >> np.uint64(1)).astype(np.int64)


def _set_column(parts: list[SpooledPart], name: str, values: np.ndarray) -> None:
    ends = np.cumsum([len(part.rows) for part in parts])
    for part, own in zip(parts, np.split(values, ends[:-1]), strict=True):
        part.rows[name] = own


def _follow_replies(parts: list[SpooledPart], links: np.ndarray) -> None:
    """Moves a reply to the thread of the post that it names, which may be a reply too."""
    threads, is_reply = column(parts, "thread"), links["names"] == NAMES_POST
    named = np.flatnonzero(links["id"] != NO_ID)
    if not (is_reply.any() and len(named)):
        return
    named = named[np.lexsort((is_reply[named], links["id"][named]))]
    found = named[np.searchsorted(links["id"][named], threads).clip(max=len(named) - 1)]
    parents = np.where(is_reply & (links["id"][found] == threads), found, np.arange(len(threads)))
    # Each round doubles the steps taken. The bound is for replies that name each other in a ring.
    for _ in range(_DOUBLINGS):
        grandparents = parents[parents]
        if np.array_equal(grandparents, parents):
            break
        parents = grandparents
    _set_column(parts, "thread", threads[parents])


def _threads_of(lists: list[TagLists]) -> np.ndarray:
    return np.unique(np.concatenate([np.zeros(0, np.int64), *(each.keys for each in lists)]))


def _keyed(lists: list[TagLists], threads: np.ndarray, scope: int) -> Iterator[TagLists]:
    """The tags of these threads, under the keys that their rows are given."""
    threads = np.unique(threads)
    for each in lists if len(threads) else ():
        wanted = threads[np.searchsorted(threads, each.keys).clip(max=len(threads) - 1)] == each.keys
        yield TagLists(each.names, combine(each.keys[wanted], scope), each.tags[wanted])


def join_threads(tables: list[SpooledTable], notes: list[str]) -> SpooledSource:
    """Unrelated exports number their rows alike, so a row looks for its thread's tags in its own file first.

    It looks in the others only if it names another post or a thread, or if its file has no tags at all.
    """
    parts = [part for table in tables for part in table.parts]
    if not parts:
        return SpooledSource([])
    _follow_replies(parts, np.concatenate([links for table in tables for links in table.links]))
    all_tags = [lists for table in tables for lists in table.thread_tags]
    only_tags = [lists for table in tables if not table.parts for lists in table.thread_tags]
    tagged_threads = _threads_of(all_tags)
    tag_lists: list[TagLists] = []
    for scope, table in enumerate(tables, _ANY_TABLE + 1):
        if not table.parts:
            if table.thread_tags and not np.isin(_threads_of(table.thread_tags), column(parts, "thread")).any():
                notes.append(f"{table.file} tags nothing: none of its ids is that of a post")
            continue
        threads, keys = column(table.parts, "thread"), column(table.parts, "tag_key")
        untagged, names_itself = keys == NO_TAGS, np.concatenate(table.links)["names"] == NAMES_ITSELF
        own_tags = table.thread_tags + only_tags
        from_own = untagged & np.isin(threads, _threads_of(own_tags))
        from_others = untagged & ~from_own & (~names_itself | untagged.all()) & np.isin(threads, tagged_threads)
        for chosen, lists, where in (from_own, own_tags, scope), (from_others, all_tags, _ANY_TABLE):
            keys[chosen] = combine(threads[chosen], where)
            tag_lists += _keyed(lists, threads[chosen], where)
        _set_column(table.parts, "tag_key", keys)
        if count := (from_others & names_itself).sum():
            notes.append(f"{count:,} rows of {table.file} took the tags of rows with the same id in other files")
    return SpooledSource(parts, tag_lists=tag_lists)
