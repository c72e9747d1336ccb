"""Posts on disk. Workers write each part's texts; what to keep, with threads and tags, is written beside it later."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from casejax.sources.records import Definition, FileReport, Post

PART_CHARACTERS = 2_000_000
NO_SCORE = -(2**31) + 1
NO_ID = -1
NO_TAGS = 0

# What the main process knows of a post. `tag_key` finds its tag list, and `kind` picks its report.
ROW = np.dtype(
    [("digest", "i8"), ("thread", "i8"), ("tag_key", "i8"), ("score", "i4"), ("kind", "u1"), ("outcome", "u1")]
)
OUTCOMES = "kept", "no prose", "no parent", "repeated text", "not among its tags' top threads"
KEPT, NO_PROSE, NO_PARENT, REPEATED, NOT_TOP = range(len(OUTCOMES))


class TagLists(NamedTuple):
    """Tags by key: the key `keys[i]` has the tag `names[tags[i]]`."""

    names: list[str]
    keys: np.ndarray
    tags: np.ndarray


class SpooledPart(NamedTuple):
    """A file of texts, with one `ROW` for each."""

    path: Path
    rows: np.ndarray
    tag_lists: TagLists
    reports: list[FileReport]
    """One for each kind of row. The main process sets them."""


class SpooledSource(NamedTuple):
    """What one source gives. `tags` are those that it lists, whether or not a post has them."""

    parts: list[SpooledPart]
    definitions: Sequence[Definition] = ()
    tags: Sequence[str] = ()
    tag_lists: Sequence[TagLists] = ()
    """Those that belong to no one part."""


def column(parts: list[SpooledPart], name: str) -> np.ndarray:
    return np.concatenate([part.rows[name] for part in parts])


def digest(text: str) -> int:
    """A negative 64-bit hash, so that it is never a real id."""
    return -1 - (int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1)


def batches[T](items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Lists that each hold about a part's worth of text."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        total += size(item) + 20
        if total >= PART_CHARACTERS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def part_paths(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    return (folder / f"{number:06}.texts" for number in itertools.count())


def make_tag_lists(tags_by_key: Iterable[tuple[int, Iterable[str]]]) -> TagLists:
    names: dict[str, int] = {}
    pairs = [(key, names.setdefault(tag, len(names))) for key, tags in tags_by_key for tag in tags]
    keys, tags = np.array(pairs, np.int64).reshape(-1, 2).T
    return TagLists(list(names), keys.copy(), tags.astype(np.int32))


def write_part(path: Path, texts: list[str], ids: list[str], tag_lists: TagLists, **fields: Any) -> SpooledPart:
    """Stores prose. `fields` are columns of `ROW`; a post without a thread (`NO_ID`) is its own."""
    path.write_bytes(msgspec.msgpack.encode((texts, ids)))
    rows = np.zeros(len(texts), ROW)
    rows["digest"] = [digest(text) for text in texts]
    rows["outcome"] = [KEPT if text else NO_PROSE for text in texts]
    for name, values in {"score": NO_SCORE, "thread": NO_ID, **fields}.items():
        rows[name] = values
    rows["thread"] = np.where(rows["thread"] == NO_ID, rows["digest"], rows["thread"])
    return SpooledPart(path, rows, tag_lists, [])


def write_posts(path: Path, posts: list[tuple[str, tuple[str, ...], str]]) -> SpooledPart:
    """Stores posts that carry their own tags, as (id, tags, prose). Those with one id are a thread."""
    ids, tag_lists, texts = (list(column) for column in zip(*posts, strict=True))
    keys = {tags: digest("\n".join(tags)) for tags in dict.fromkeys(tag_lists)}
    by_key = make_tag_lists((key, tags) for tags, key in keys.items())
    return write_part(path, texts, ids, by_key, thread=[*map(digest, ids)], tag_key=[keys[tags] for tags in tag_lists])


def write_choice(
    path: Path, positions: np.ndarray, threads: np.ndarray, sizes: np.ndarray, tags: np.ndarray, names: list[str]
) -> None:
    """Completes a part: the texts at `positions` are kept, each with the next `sizes[i]` of `tags`."""
    used, tags = np.unique(tags, return_inverse=True)
    choice = positions.tolist(), threads.tolist(), sizes.tolist(), tags.tolist(), [names[tag] for tag in used.tolist()]
    path.with_suffix(".choice").write_bytes(msgspec.msgpack.encode(choice))


def read_part(path: Path) -> list[Post]:
    """The final posts of one of `Material.parts`."""
    texts, ids = msgspec.msgpack.decode(path.read_bytes())
    positions, threads, sizes, tag_ids, names = msgspec.msgpack.decode(path.with_suffix(".choice").read_bytes())
    tags = tuple(map(names.__getitem__, tag_ids))
    return [
        Post(str(thread), tags[end - size : end], texts[position], ids[position])
        for position, thread, size, end in zip(positions, threads, sizes, itertools.accumulate(sizes), strict=True)
    ]
