"""Posts on disk. Workers write each part's texts; what to keep, with threads and tags, is written beside it later."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from casejax.sources.records import Definition, Post

T = TypeVar("T")
MapParts = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

PART_CHARACTERS = 2_000_000
NO_SCORE = -(2**31) + 1

# What the main process knows of a post. `label` is the key of its tags, and `kind` picks its line of the tally.
ROW = np.dtype([("digest", "i8"), ("thread", "i8"), ("label", "i8"), ("score", "i4"), ("kind", "u1"), ("fate", "u1")])
FATES = "kept", "no prose", "no parent", "repeated text", "not among its tags' top threads"
KEPT, NO_PROSE, NO_PARENT, REPEATED, NOT_TOP = range(len(FATES))


class Labels(NamedTuple):
    """Tags by key: label `keys[i]` has the tag `names[tags[i]]`."""

    names: list[str]
    keys: np.ndarray
    tags: np.ndarray


class Part(NamedTuple):
    """A file of texts, with one `ROW` for each."""

    path: Path
    rows: np.ndarray
    labels: Labels
    kinds: list[Counter[str]]  # where the fates of each kind of row are counted; set by the main process


class Corpus(NamedTuple):
    """What one source gives. `tags` are those that it lists, whether or not a post has them."""

    parts: list[Part]
    definitions: Sequence[Definition] = ()
    tags: Sequence[str] = ()


def column(parts: list[Part], name: str) -> np.ndarray:
    return np.concatenate([part.rows[name] for part in parts])


def digest(text: str) -> int:
    """A negative 64-bit hash, so that it is never a real id."""
    return -1 - (int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1)


def batches(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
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


def make_labels(tags_by_key: Iterable[tuple[int, Iterable[str]]]) -> Labels:
    names: dict[str, int] = {}
    pairs = [(key, names.setdefault(tag, len(names))) for key, tags in tags_by_key for tag in tags]
    keys, tags = np.array(pairs, np.int64).reshape(-1, 2).T
    return Labels(list(names), keys.copy(), tags.astype(np.int32))


def write_part(path: Path, texts: list[str], labels: Labels, **fields: Any) -> Part:
    """Stores prose. `fields` are columns of `ROW`; a post without a thread (-1) is its own."""
    path.write_bytes(msgspec.msgpack.encode(texts))
    rows = np.zeros(len(texts), ROW)
    rows["digest"] = [digest(text) for text in texts]
    rows["fate"] = [KEPT if text else NO_PROSE for text in texts]
    for name, values in {"score": NO_SCORE, "thread": -1, **fields}.items():
        rows[name] = values
    rows["thread"] = np.where(rows["thread"] == -1, rows["digest"], rows["thread"])
    return Part(path, rows, labels, [])


def write_posts(path: Path, posts: list[tuple[int, tuple[str, ...], str]], **fields: Any) -> Part:
    """Stores posts that carry their own tags, as (thread, tags, prose)."""
    keys = {tags: digest("\n".join(tags)) for tags in dict.fromkeys(post[1] for post in posts)}
    threads, labels = [post[0] for post in posts], [keys[post[1]] for post in posts]
    tags = make_labels((key, tags) for tags, key in keys.items())
    return write_part(path, [post[2] for post in posts], tags, thread=threads, label=labels, **fields)


def write_choice(
    path: Path, positions: np.ndarray, threads: np.ndarray, sizes: np.ndarray, tags: np.ndarray, names: list[str]
) -> None:
    """Completes a part: the texts at `positions` are kept, each with the next `sizes[i]` of `tags`."""
    used, tags = np.unique(tags, return_inverse=True)
    choice = positions.tolist(), threads.tolist(), sizes.tolist(), tags.tolist(), [names[tag] for tag in used.tolist()]
    path.with_suffix(".choice").write_bytes(msgspec.msgpack.encode(choice))


def read_part(path: Path) -> list[Post]:
    """The final posts of one of `Material.parts`."""
    texts = msgspec.msgpack.decode(path.read_bytes())
    positions, threads, sizes, tag_ids, names = msgspec.msgpack.decode(path.with_suffix(".choice").read_bytes())
    tags = tuple(map(names.__getitem__, tag_ids))
    return [
        Post(str(thread), tags[end - size : end], texts[position])
        for position, thread, size, end in zip(positions, threads, sizes, itertools.accumulate(sizes), strict=True)
    ]
