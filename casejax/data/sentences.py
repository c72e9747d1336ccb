"""A part of the corpus as numbered sentences. This is the work that preparation spreads over every core."""

import collections
import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from casejax.data.arrays import ragged_range
from casejax.data.splits import hash_fraction
from casejax.sources.records import Post
from casejax.sources.spool import read_part
from casejax.text.mentions import Lexicon
from casejax.text.tokens import ABBREVIATIONS, SENTENCE_ENDS

LONGEST = 24
"""A longer sentence of a post is read as several."""
NO_THREAD = 0.5
"""A hash that is never held out."""

type Part = Path | list[Post]
"""Some posts, on disk or in memory."""


class Sentences(NamedTuple):
    """Tokens and tags are numbers in the part's own list of words."""

    tokens: np.ndarray
    lengths: np.ndarray
    posts: np.ndarray
    """Each sentence's post."""
    tags: np.ndarray
    tag_counts: np.ndarray
    thread_hashes: np.ndarray
    """Each post's thread, hashed. A post with no thread has `NO_THREAD`."""
    post_fingerprints: np.ndarray
    """A hash of each post's text, whatever its spacing."""

    def only(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tokens and the lengths of the chosen sentences."""
        return self.tokens[np.repeat(chosen, self.lengths)], self.lengths[chosen]


def split_sentences(tokens: list[str]) -> Iterator[list[str]]:
    """A short text's sentences, which end where `to_sentences` ends a post's."""
    start = 0
    for place, token in enumerate(tokens[:-1]):
        if token in SENTENCE_ENDS and tokens[place + 1] not in SENTENCE_ENDS and tokens[place - 1] not in ABBREVIATIONS:
            yield tokens[start : place + 1]
            start = place + 1
    yield tokens[start:]


def to_sentences(posts: Sequence[Post], lexicon: Lexicon) -> tuple[list[str], Sentences]:
    numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    entity = functools.cache(lexicon.entity)
    tokens: list[int] = []
    line_ends, post_ends, tags = [], [], []
    for post in posts:
        for line in post.text.split("\n"):
            tokens += map(numbers.__getitem__, lexicon.tokens(line))
            line_ends.append(len(tokens))
        post_ends.append(len(tokens))
        tags.append(dict.fromkeys([numbers[entity(tag)] for tag in post.tags]))

    def among(words: frozenset[str]) -> np.ndarray:
        return np.isin(array, [numbers[word] for word in words if word in numbers])

    array = np.array(tokens, np.int32)
    stops = among(SENTENCE_ENDS)
    stops[1:] &= ~among(ABBREVIATIONS)[:-1]
    stops[:-1] &= ~stops[1:]
    bounds = np.unique(np.concatenate([[0], line_ends, stops.nonzero()[0] + 1])).astype(np.int64)
    full_lengths = np.diff(bounds)
    pieces = -(-full_lengths // LONGEST)
    sentence, piece = ragged_range(pieces)
    starts = bounds[sentence] + full_lengths[sentence] * piece // pieces[sentence]
    return list(numbers), Sentences(
        tokens=array,
        lengths=np.diff(starts, append=len(array)).astype(np.int16),
        posts=np.searchsorted(post_ends, starts, side="right").astype(np.int32),
        tags=np.fromiter(itertools.chain.from_iterable(tags), np.int32),
        tag_counts=np.fromiter(map(len, tags), np.int32),
        thread_hashes=thread_hashes(posts),
        post_fingerprints=np.frombuffer(b"".join(map(_fingerprint, posts)), "<u8"),
    )


def _fingerprint(post: Post) -> bytes:
    return hashlib.blake2b(b" ".join(post.text.encode(errors="replace").split()), digest_size=8).digest()


def thread_hashes(posts: Sequence[Post]) -> np.ndarray:
    return np.array([hash_fraction(post.thread) if post.thread else NO_THREAD for post in posts])


def posts_of(part: Part) -> list[Post]:
    return read_part(part) if isinstance(part, Path) else part


@functools.lru_cache(1)
def _lexicon(path: Path) -> Lexicon:
    return Lexicon(*msgspec.json.decode(path.read_bytes()))


def spool_sentences(lexicon_file: Path, job: tuple[Part, Path]) -> tuple[dict[str, int], int]:
    """Saves a part's sentences for `load_sentences`.

    Returns how often each entity is mentioned, and the most tags that a post has.
    """
    part, path = job
    lexicon = _lexicon(lexicon_file)
    words, sentences = to_sentences(posts_of(part), lexicon)
    np.savez(path.with_suffix(".npz"), **sentences._asdict())
    path.with_suffix(".json").write_bytes(msgspec.json.encode(words))
    counts = np.bincount(sentences.tokens, minlength=len(words)).tolist()
    mentions = {word: count for word, count in zip(words, counts, strict=True) if word in lexicon.spellings}
    return mentions, int(sentences.tag_counts.max(initial=0))


def load_sentences(path: Path) -> tuple[list[str], Sentences]:
    with np.load(path.with_suffix(".npz")) as arrays:
        return msgspec.json.decode(path.with_suffix(".json").read_bytes()), Sentences(**arrays)
