"""Lays out word pieces for a `Transformer`: a row for each question when asking, and packed rows in training."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casejax.data.arrays import ragged_range
from casejax.data.clozes import Clozes, Context, context_of
from casejax.data.packing import lay_out, spread
from casejax.data.vocabulary import LEAD, Vocabulary
from casejax.encoders.base import Shard
from casejax.pretrained.splitter import Splitter
from casejax.pretrained.transformer import Pieces

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

MOST_PIECES = 64
"""The longest segment, with its [CLS] and [SEP]."""
_WIDTHS = (16, 24, 32, 40, 48, 56)
_ROW = 96
"""The pieces in a packed row. Shorter rows leave more gaps; longer ones spend more on attention."""
_CLOZES_AT_ONCE = 2**13


class Segment(NamedTuple):
    ids: list[int]
    blank: int


class PieceCollator:
    """The host's half of `PretrainedEncoder`."""

    def __init__(self, splitter: Splitter, positions: int = MOST_PIECES) -> None:
        self.splitter, self.most = splitter, min(positions, MOST_PIECES)

    def segments(self, context: Context) -> list[Segment]:
        """For each blank, `[CLS] head -- before [MASK] after [SEP]`."""
        return [
            self._segment(*([context.spelling(word) for word in side if word] for side in (before[::-1], after)))
            for before, after in context.sides.tolist()
        ]

    def _segment(self, before: list[str], after: list[str]) -> Segment:
        splitter, leading = self.splitter, 2 * (before[1:2] == [LEAD])
        lead, left, right = (
            [piece for word in words for piece in splitter.pieces(word)]
            for words in (before[:leading], before[leading:], after)
        )
        # The head tag stays however far off it is. The sides share the rest, and one takes what the other leaves.
        lead = lead[: self.most // 4]
        room = self.most - 3 - len(lead)
        right = right[: max(room // 2, room - len(left))]
        start = [splitter.opening, *lead, *left[max(len(left) + len(right) - room, 0) :]]
        return Segment([*start, splitter.mask, *right, splitter.closing], len(start))

    def lengths(self, clozes: Clozes, vocabulary: Vocabulary, unknown: Sequence[str]) -> np.ndarray:
        return _lengths(self.segments(context_of(clozes, slice(None), vocabulary, unknown)))

    def collate(self, context: Context, length: int) -> Pieces:
        """Rows are as short as the texts allow, unless the context is `length` wide: then their shape is fixed."""
        segments = self.segments(context)
        needed = self.most if context.sides.shape[-1] >= length else _lengths(segments).max(initial=0)
        width = min(next((width for width in _WIDTHS if width >= needed), self.most), self.most)
        blanks = np.array([segment.blank for segment in segments], np.int32)[:, None]
        return Pieces(*_fill(segments, np.arange(len(segments)) * width, len(segments), width), blanks)

    def _measure(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
        """By cloze: the length of its segment if it is in one of `sentences`, or else zero."""
        clozes, lengths = _clozes_of(prepared, sentences), np.zeros(len(prepared.clozes.blanks), np.int16)
        for chunk in np.array_split(clozes, len(clozes) // _CLOZES_AT_ONCE + 1):
            lengths[chunk] = _lengths(self.segments(context_of(prepared.clozes, chunk, prepared.vocabulary)))
        return lengths

    def costs(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
        """The pieces that each of `sentences` takes up in a batch."""
        lengths = self._measure(prepared, sentences)
        return np.add.reduceat(lengths, prepared.sentence_clozes[:-1], dtype=np.int64)[sentences]

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Pieces]:
        lengths, steps = self._measure(prepared, shards), _ROW
        # An empty shard borrows the first sentence of another.
        cases = [*shards, *(shards[:, :1] if (shards < 0).all(1).any() else ())]
        # Each shard is packed by itself: lengths in pieces differ too much for one layout to fit all of them tightly.
        rows = slots = 1
        for clozes in filter(len, (_clozes_of(prepared, case) for case in cases)):
            segments_by_row = np.bincount(_starts(lengths[clozes], steps) // steps)
            rows, slots = max(rows, len(segments_by_row)), max(slots, int(segments_by_row.max()))

        def pack(shard: Shard) -> Pieces:
            clozes, repeats = np.unique(shard.clozes, return_inverse=True)
            segments = self.segments(context_of(prepared.clozes, clozes, prepared.vocabulary))
            starts = _starts(_lengths(segments), steps)
            row, slot = ragged_range(np.bincount(starts // steps))
            places, blanks = np.empty(len(clozes), np.int32), np.zeros((rows, slots), np.int32)
            places[np.argsort(starts)] = row * slots + slot
            blanks.flat[places] = starts % steps + [segment.blank for segment in segments]
            return Pieces(*_fill(segments, starts, rows, steps), blanks, places[repeats])

        return pack


def _clozes_of(prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
    bounds, sentences = prepared.sentence_clozes, np.unique(sentences[sentences >= 0])
    owners, positions = ragged_range(bounds[sentences + 1] - bounds[sentences])
    return bounds[sentences][owners] + positions


def _lengths(segments: Sequence[Segment]) -> np.ndarray:
    return np.array([len(segment.ids) for segment in segments], np.int64)


def _starts(lengths: np.ndarray, steps: int) -> np.ndarray:
    return lay_out(np.sort(lengths)[::-1], steps).place(lengths)


def _fill(segments: Sequence[Segment], starts: np.ndarray, rows: int, steps: int) -> tuple[Any, Any, Any]:
    """The ids, positions and segment numbers of `Pieces`."""
    places, owners, positions = spread(starts, _lengths(segments))
    arrays = np.zeros((3, rows * steps), np.int32)
    arrays[:, places] = [piece for segment in segments for piece in segment.ids], positions, owners + 1
    ids, positions, numbers = arrays.reshape(3, rows, steps)
    return ids, positions, numbers
