"""Lays out word pieces for a `Transformer`: a row for each question when asking, and packed rows in training."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from casejax.data.arrays import padded
from casejax.data.by_sentence import clozes_in
from casejax.data.clozes import Clozes, Context, context_of
from casejax.data.packing import first_fit, spread
from casejax.data.vocabulary import LEAD, Vocabulary
from casejax.encoders.base import Shard, TrainingCollator
from casejax.model.batch import AnyArray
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

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        # Each shard is packed by itself: lengths in pieces differ too much for one layout to fit all of them tightly.
        by_cloze = self._measure(prepared, shards)
        by_shard = [by_cloze[_clozes_of(prepared, shard)] for shard in shards]
        sizes = np.array([len(each) for each in by_shard])
        lengths = padded(np.concatenate(by_shard), sizes, sizes.max())
        starts = np.asarray(jax.vmap(first_fit, (0, None))(lengths, _ROW))
        packed_rows = int(starts.max()) // _ROW + 1
        slots = int(np.bincount(lengths.nonzero()[0] * packed_rows + starts[lengths > 0] // _ROW).max())

        def rows(prepared: "Prepared", clozes: np.ndarray) -> _Unpacked:
            segments = self.segments(context_of(prepared.clozes, clozes, prepared.vocabulary))
            lengths, blanks = _lengths(segments).astype(np.int32), [segment.blank for segment in segments]
            ids = padded(np.concatenate([segment.ids for segment in segments]), lengths, self.most)
            return _Unpacked(ids, lengths, np.array(blanks, np.int32))

        return TrainingCollator(rows, lambda unpacked, shard: _pack(unpacked, shard, packed_rows, slots))


class _Unpacked(NamedTuple):
    ids: Int[AnyArray, "Q most"]
    lengths: Int[AnyArray, " Q"]
    blanks: Int[AnyArray, " Q"]


def _pack(unpacked: _Unpacked, shard: Shard, rows: int, slots: int) -> Pieces:
    """On the device: into `rows` rows, with at most `slots` segments in each."""
    lengths = jnp.where(shard.is_real, unpacked.lengths, 0)
    starts = first_fit(lengths, _ROW)
    owners, positions = jnp.indices(unpacked.ids.shape, jnp.int32)
    cells = jnp.where(positions < lengths[:, None], starts[:, None] + positions, rows * _ROW)

    def in_rows(values: Array, places: Array, width: int) -> Array:
        return jnp.zeros(rows * width, jnp.int32).at[places].set(values, mode="drop").reshape(rows, width)

    row = starts // _ROW
    is_earlier_in_row = (row[None] == row[:, None]) & (starts[None] < starts[:, None]) & shard.is_real[None]
    places = row * slots + is_earlier_in_row.sum(1, dtype=jnp.int32)
    blanks = in_rows(starts % _ROW + unpacked.blanks, jnp.where(shard.is_real, places, rows * slots), slots)
    ids, positions, numbers = (in_rows(values, cells, _ROW) for values in (unpacked.ids, positions, owners + 1))
    return Pieces(ids, positions, numbers, blanks, places)


def _clozes_of(prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
    return clozes_in(prepared, np.unique(sentences[sentences >= 0]))[0]


def _lengths(segments: Sequence[Segment]) -> np.ndarray:
    return np.array([len(segment.ids) for segment in segments], np.int64)


def _fill(segments: Sequence[Segment], starts: np.ndarray, rows: int, steps: int) -> tuple[Any, Any, Any]:
    """The ids, positions and segment numbers of `Pieces`."""
    places, owners, positions = spread(starts, _lengths(segments))
    arrays = np.zeros((3, rows * steps), np.int32)
    arrays[:, places] = [piece for segment in segments for piece in segment.ids], positions, owners + 1
    ids, positions, numbers = arrays.reshape(3, rows, steps)
    return ids, positions, numbers
