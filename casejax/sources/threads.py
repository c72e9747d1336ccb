"""Joins the rows of all tables of posts into threads, and gives each row the tags of its thread."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from casejax.sources.spool import NO_ID, NO_TAGS, SpooledPart, SpooledSource, TagLists, column
from casejax.sources.tag_index import TagIndex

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


def _under_shared_keys(lists: list[TagLists], threads: np.ndarray, scope: int) -> Iterator[TagLists]:
    """The tags of these threads, under the keys that their untagged rows share."""
    threads = np.unique(threads)
    for each in lists if len(threads) else ():
        wanted = threads[np.searchsorted(threads, each.keys).clip(max=len(threads) - 1)] == each.keys
        yield TagLists(each.names, combine(each.keys[wanted], scope), each.tags[wanted])


def _under_own_keys(lists: list[TagLists], threads: np.ndarray, keys: np.ndarray) -> Iterator[TagLists]:
    """The tags of each row's thread, to follow those that the row has already."""
    if lists and len(keys):
        index = TagIndex(lists)
        sizes, tags = index.look_up(threads)
        yield TagLists(index.names, np.repeat(keys, sizes), tags)


def _give_tags(
    table: SpooledTable, scope: int, tag_tables: list[TagLists], all_tags: list[TagLists], notes: list[str]
) -> list[TagLists]:
    """Unrelated exports number their rows alike, so a row looks for its thread's tags in its own file first.

    It looks in the other tables of posts only if it names a post or a thread, or if its file has no tags at all.
    """
    threads, keys = column(table.parts, "thread"), column(table.parts, "tag_key")
    names, untagged = np.concatenate(table.links)["names"], keys == NO_TAGS
    own_tags = table.thread_tags + tag_tables
    from_own = np.isin(threads, _threads_of(own_tags))
    from_others = ~from_own & ((names != NAMES_ITSELF) | untagged.all()) & np.isin(threads, _threads_of(all_tags))
    if count := (from_others & (names == NAMES_ITSELF)).sum():
        notes.append(f"{count:,} rows of {table.file} took the tags of rows with the same id in other files")

    tagged_posts = ~untagged & (names != NAMES_POST)
    tag_lists = list(_under_own_keys(tag_tables, threads[tagged_posts], keys[tagged_posts]))
    for found, lists, where in (from_own, own_tags, scope), (from_others, all_tags, _ANY_TABLE):
        bare, tagged_replies = found & untagged, found & ~untagged & (names == NAMES_POST)
        keys[bare] = combine(threads[bare], where)
        tag_lists += _under_shared_keys(lists, threads[bare], where)
        tag_lists += _under_own_keys(lists, threads[tagged_replies], keys[tagged_replies])
    _set_column(table.parts, "tag_key", keys)
    return tag_lists


def join_threads(tables: list[SpooledTable], notes: list[str]) -> SpooledSource:
    parts = [part for table in tables for part in table.parts]
    if not parts:
        return SpooledSource([])
    _follow_replies(parts, np.concatenate([links for table in tables for links in table.links]))
    all_tags = [lists for table in tables for lists in table.thread_tags]
    tag_tables = [lists for table in tables if not table.parts for lists in table.thread_tags]
    tag_lists: list[TagLists] = []
    for scope, table in enumerate(tables, _ANY_TABLE + 1):
        if table.parts:
            tag_lists += _give_tags(table, scope, tag_tables, all_tags, notes)
        elif table.thread_tags and not np.isin(_threads_of(table.thread_tags), column(parts, "thread")).any():
            notes.append(f"{table.file} tags nothing: none of its ids is that of a post")
    return SpooledSource(parts, tag_lists=tag_lists)
