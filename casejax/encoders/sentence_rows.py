"""Packs a training shard's sentences into the rows that a BiRNN scans, on the device.

Batches are alike, so one layout serves all: a shard's n-th longest segment always goes in the n-th slot.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from casejax.data.by_sentence import segment_lengths
from casejax.data.packing import envelope, first_fit, spread
from casejax.encoders.base import Shard
from casejax.model.backends.indexing import take
from casejax.model.batch import PADDING, Packed

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

_SHORTEST_ROW = 16


class _Layout(NamedTuple):
    """The slots of one direction."""

    first_cells: Int[np.ndarray, " slots"]
    """As step * R + row."""
    slots: Int[np.ndarray, "T R"]
    positions: Int[np.ndarray, "T R"]
    """Each cell's place in its slot; T for a cell that is in none."""


def sentence_packer(prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Packed]:
    """`shards` has the sentences of every shard that is to be packed, then -1."""
    by_sentence = segment_lengths(prepared)
    sizes = [envelope(np.append(lengths, np.int16(0))[shards]).astype(np.int32) for lengths in by_sentence]
    steps = max(int(np.max(sizes)), _SHORTEST_ROW)
    starts = [np.asarray(first_fit(each, steps)) for each in sizes]
    rows = int(np.max(starts)) // steps + 1
    layouts = [_layout(*direction, steps, rows) for direction in zip(starts, sizes, strict=True)]

    def pack(shard: Shard) -> Packed:
        forward, backward = shard.most_by_sentence(shard.before), shard.most_by_sentence(shard.after)
        first_blanks = shard.most_by_sentence(shard.blanks + shard.after) - backward
        last_blanks = shard.most_by_sentence(shard.blanks)
        tokens, segments, first_cells = zip(
            _fill(layouts[0], shard, last_blanks - forward, forward),
            _fill(layouts[1], shard, first_blanks + 1, backward),
            strict=True,
        )
        steps_in = jnp.stack([shard.before - 1, take(backward, shard.owners) - shard.after])
        has_word = (jnp.stack([shard.before, shard.after]) > 0) & shard.is_real[None]
        neighbors = jnp.where(has_word, jnp.stack(first_cells) + rows * steps_in, steps * rows)
        return Packed(jnp.stack(tokens), jnp.stack(segments), neighbors)

    return pack


def _layout(starts: np.ndarray, sizes: np.ndarray, steps: int, rows: int) -> _Layout:
    places, owners, offsets = spread(starts, sizes)
    slots, positions = np.zeros((rows, steps), np.int32), np.full((rows, steps), steps, np.int32)
    slots.flat[places], positions.flat[places] = owners, offsets
    return _Layout(starts % steps * rows + starts // steps, slots.T, positions.T)


def _fill(layout: _Layout, shard: Shard, origins: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """One direction's tokens and segments, and the first cell of each cloze's segment. `origins` are in the text."""
    longest_first = jnp.argsort(lengths, descending=True).astype(jnp.int32)
    owners = take(longest_first, jnp.asarray(layout.slots))
    is_word = layout.positions < take(lengths, owners)
    tokens = jnp.asarray(shard.tokens).at[take(origins, owners) + layout.positions].get(mode="clip")
    first_cells = jnp.zeros_like(lengths).at[longest_first].set(layout.first_cells)
    return jnp.where(is_word, tokens, PADDING), jnp.where(is_word, owners + 1, 0), take(first_cells, shard.owners)
