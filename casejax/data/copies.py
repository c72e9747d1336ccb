"""Finds sentences that repeat one another word for word, whatever their punctuation.

Two sentences are copies if they are equal, or if one of at least `QUOTATION` words stands inside the other.
"""

import itertools
import zlib
from collections.abc import Sequence

import numpy as np

from casejax.data.arrays import ragged_range
from casejax.text.tokens import PUNCTUATION

QUOTATION = 6
"""Fewer words than this stand inside other sentences by chance."""

_BASE = 0x9E3779B97F4A7C15
_BUCKET_BITS = 22


class HashedSentences:
    """Sentences laid end to end, with a polynomial hash (modulo 2 ** 64) of any run of their words."""

    def __init__(self, words: Sequence[str], tokens: np.ndarray, lengths: np.ndarray) -> None:
        """`tokens` are places in `words`, and `lengths` divides them into sentences."""
        is_word = np.array([word not in PUNCTUATION for word in words], bool)[tokens]
        codes = np.array([1 + zlib.crc32(word.encode(errors="replace")) for word in words], np.uint64)[tokens[is_word]]
        self._owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)[is_word]
        self._sums = np.append(np.uint64(0), np.cumsum(codes * _powers(_BASE, len(codes))))
        self._inverse_powers = _powers(pow(_BASE, -1, 2**64), len(codes) + 1)
        self.lengths = np.bincount(self._owners, minlength=len(lengths))
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.fingerprints = self._hash(self.starts, self.lengths)
        self._openings = self._hash(np.arange(len(codes) - QUOTATION + 1), QUOTATION)

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]]) -> HashedSentences:
        numbers: dict[str, int] = {}
        tokens = [numbers.setdefault(word, len(numbers)) for word in itertools.chain.from_iterable(sentences)]
        return cls(list(numbers), np.array(tokens, np.int32), np.array([*map(len, sentences)], np.int64))

    def _hash(self, starts: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        return (self._sums[starts + lengths] - self._sums[starts]) * self._inverse_powers[starts]

    def quoted_in(self, text: HashedSentences) -> tuple[np.ndarray, np.ndarray]:
        """Which of these sentences stand inside `text`, and which of its sentences they overlap."""
        long = (self.lengths >= QUOTATION).nonzero()[0]
        # A quotation can start only where its first words do. Each such place is tried at each length that has them.
        buckets = _bucket(self._openings[self.starts[long]])
        buckets, lengths = np.divmod(np.unique(buckets << 32 | self.lengths[long]), 2**32)
        text_buckets = _bucket(text._openings)
        places = np.isin(text_buckets, buckets, kind="table").nonzero()[0]
        first, stop = (buckets.searchsorted(text_buckets[places], side) for side in ("left", "right"))
        tried, offsets = ragged_range(stop - first)
        starts, lengths = places[tried], lengths[first[tried] + offsets]
        fits = starts + lengths <= len(text._owners)
        starts, lengths = starts[fits], lengths[fits]

        hashes = text._hash(starts, lengths)
        found = np.isin(hashes, self.fingerprints[long])
        quotations, offsets = ragged_range(lengths[found])
        overlapped = np.zeros(len(text.lengths), bool)
        overlapped[text._owners[starts[found][quotations] + offsets]] = True
        return np.isin(self.fingerprints, hashes[found]), overlapped

    def hold_any(self, fingerprints: np.ndarray) -> np.ndarray:
        """Which of these sentences are, or quote, one of those whose sorted `fingerprints` are given."""

        def is_listed(hashes: np.ndarray) -> np.ndarray:
            return fingerprints.searchsorted(hashes, "right") > fingerprints.searchsorted(hashes)

        found = is_listed(self.fingerprints)
        for length in range(QUOTATION, self.lengths.max(initial=0)):
            sentences, offsets = ragged_range(np.maximum(self.lengths - length + 1, 0))
            found[sentences[is_listed(self._hash(self.starts[sentences] + offsets, length))]] = True
        return found


def find_copies(ours: HashedSentences, theirs: HashedSentences) -> tuple[np.ndarray, np.ndarray]:
    """For each side, which of its sentences have a copy on the other."""
    if not (len(ours.lengths) and len(theirs.lengths)):
        return np.zeros(len(ours.lengths), bool), np.zeros(len(theirs.lengths), bool)
    ours_quoted, theirs_quoting = ours.quoted_in(theirs)
    theirs_quoted, ours_quoting = theirs.quoted_in(ours)
    return (
        np.isin(ours.fingerprints, theirs.fingerprints) | ours_quoted | ours_quoting,
        np.isin(theirs.fingerprints, ours.fingerprints) | theirs_quoted | theirs_quoting,
    )


def _powers(base: int, count: int) -> np.ndarray:
    factors = np.full(count, base, np.uint64)
    factors[:1] = 1
    return np.cumprod(factors)


def _bucket(hashes: np.ndarray) -> np.ndarray:
    return (hashes * np.uint64(_BASE) >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64)
