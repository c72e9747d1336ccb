"""Lays out segments for a `Transformer`: a row for each question when asking, and packed rows in training."""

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
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.base import Shard, TrainingCollator
from casejax.model.batch import AnyArray
from casejax.pretrained.segments import MOST_PIECES, Segment, Segmenter
from casejax.pretrained.splitter import Splitter
from casejax.pretrained.transformer import Pieces

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_WIDTHS = (16, 24, 32, 40, 48, 56)
_ROW = 96
"""The pieces in a packed row. Shorter rows leave more gaps; longer ones spend more on attention."""
_SENTENCES_AT_ONCE = 2**12


class _Unpacked(NamedTuple):
    """Q training clozes. Of those that share a segment, the first holds it, and the others have a length of zero."""

    ids: Int[AnyArray, "Q longest"]
    lengths: Int[AnyArray, " Q"]
    masks: Int[AnyArray, " Q"]
    """The place of each cloze's mask in its segment."""
    clozes_back: Int[AnyArray, " Q"]
    """How far back the cloze is that holds its segment."""


class PieceCollator:
    """The host's half of `PretrainedEncoder`."""

    def __init__(self, splitter: Splitter, positions: int = MOST_PIECES) -> None:
        self.splitter, self.segmenter = splitter, Segmenter(splitter, positions)

    def lengths(self, clozes: Clozes, vocabulary: Vocabulary, unknown: Sequence[str]) -> np.ndarray:
        return _lengths(self.segmenter.one_each(context_of(clozes, slice(None), vocabulary, unknown)))

    def collate(self, context: Context, length: int) -> Pieces:
        """Rows are as short as the texts allow, unless the context is `length` wide: then their shape is fixed."""
        segments, longest = self.segmenter.one_each(context), self.segmenter.longest
        needed = longest if context.sides.shape[-1] >= length else _lengths(segments).max(initial=0)
        width = min(next((width for width in _WIDTHS if width >= needed), longest), longest)
        masks = np.array([segment.masks for segment in segments], np.int32).reshape(-1, 1)
        return Pieces(*_in_rows(segments, width), masks)

    def costs(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
        """The pieces that each of `sentences` takes up in a batch."""
        lengths = self._measure(prepared, sentences)[0]
        return np.add.reduceat(lengths, prepared.sentence_clozes[:-1], dtype=np.int64)[sentences]

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        # Each shard is packed by itself: lengths in pieces differ too much for one layout to fit all of them tightly.
        by_shard = [clozes_in(prepared, shard[shard >= 0])[0] for shard in shards]
        sizes = np.array([len(clozes) for clozes in by_shard])
        lengths, clozes_back = (
            padded(by_cloze[np.concatenate(by_shard)], sizes, sizes.max())
            for by_cloze in self._measure(prepared, shards)
        )
        starts = np.asarray(jax.vmap(_starts)(lengths, clozes_back))
        rows = int(starts.max()) // _ROW + 1
        slots = max(np.bincount(each[:size] // _ROW).max(initial=1) for each, size in zip(starts, sizes, strict=True))
        return TrainingCollator(self._unpacked, lambda unpacked, shard: _pack(unpacked, shard, rows, int(slots)))

    def _unpacked(self, prepared: "Prepared", clozes: np.ndarray) -> _Unpacked:
        """`clozes` are those of whole sentences."""
        ids = np.zeros((len(clozes), self.segmenter.longest), np.int32)
        lengths, masks, clozes_back = np.zeros((3, len(clozes)), np.int32)
        context = context_of(prepared.clozes, clozes, prepared.vocabulary)
        sentences = prepared.sentence_clozes.searchsorted(clozes, "right")
        for sharing, segment in self.segmenter.multi_mask(context, sentences):
            first = sharing[0]
            ids[first, : len(segment.ids)], lengths[first] = segment.ids, len(segment.ids)
            masks[sharing], clozes_back[sharing] = segment.masks, np.subtract(sharing, first)
        return _Unpacked(ids, lengths, masks, clozes_back)

    def _measure(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray:
        """The `lengths` and `clozes_back` of every cloze in the corpus; zero outside `sentences`."""
        sentences, by_cloze = np.unique(sentences[sentences >= 0]), np.zeros((2, len(prepared.clozes.blanks)), np.int16)
        for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
            clozes = clozes_in(prepared, sentences[start : start + _SENTENCES_AT_ONCE])[0]
            unpacked = self._unpacked(prepared, clozes)
            by_cloze[:, clozes] = unpacked.lengths, unpacked.clozes_back
        return by_cloze


def _starts(lengths: Int[AnyArray, " Q"], clozes_back: Int[AnyArray, " Q"]) -> Int[Array, " Q"]:
    """Where each cloze's segment starts, along the packed rows laid end to end."""
    return first_fit(lengths, _ROW)[jnp.arange(len(lengths), dtype=clozes_back.dtype) - clozes_back]


def _pack(unpacked: _Unpacked, shard: Shard, rows: int, slots: int) -> Pieces:
    """On the device: into `rows` rows, with at most `slots` masks in each."""
    lengths = jnp.where(shard.is_real, unpacked.lengths, 0)
    starts = _starts(lengths, unpacked.clozes_back)
    owners, positions = jnp.indices(unpacked.ids.shape, jnp.int32)
    cells = jnp.where(positions < lengths[:, None], starts[:, None] + positions, rows * _ROW)

    def in_rows(values: Array, places: Array, width: int) -> Array:
        return jnp.zeros(rows * width, jnp.int32).at[places].set(values, mode="drop").reshape(rows, width)

    row, column = jnp.divmod(starts + unpacked.masks, _ROW)
    is_earlier_in_row = (row[None] == row[:, None]) & (column[None] < column[:, None]) & shard.is_real[None]
    places = row * slots + is_earlier_in_row.sum(1, dtype=jnp.int32)
    masks = in_rows(column, jnp.where(shard.is_real, places, rows * slots), slots)
    ids, positions, numbers = (in_rows(values, cells, _ROW) for values in (unpacked.ids, positions, owners + 1))
    return Pieces(ids, positions, numbers, masks, jnp.where(shard.is_real, places, 0))


def _lengths(segments: Sequence[Segment]) -> np.ndarray:
    return np.array([len(segment.ids) for segment in segments], np.int64)


def _in_rows(segments: Sequence[Segment], width: int) -> tuple[Any, Any, Any]:
    """The ids, positions and segment numbers of `Pieces`, with a row for each segment."""
    places, owners, positions = spread(np.arange(len(segments)) * width, _lengths(segments))
    arrays = np.zeros((3, len(segments) * width), np.int32)
    arrays[:, places] = [piece for segment in segments for piece in segment.ids], positions, owners + 1
    ids, positions, numbers = arrays.reshape(3, len(segments), width)
    return ids, positions, numbers
