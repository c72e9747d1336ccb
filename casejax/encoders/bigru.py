"""The paper's encoder."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import numpy as np

from casejax.data.clozes import Context
from casejax.data.packing import envelope, lay_out, spread
from casejax.encoders.base import Encoder, InitCell, Shard
from casejax.model.batch import Packed, Sides
from casejax.model.case import BiRNN

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared


def init_birnn(key: jax.Array, init_cell: InitCell, inputs: int, units: int) -> BiRNN:
    forward_key, backward_key = jax.random.split(key)
    return BiRNN(init_cell(forward_key, inputs, units), init_cell(backward_key, inputs, units))


def sides_of(context: Context, length: int) -> Sides:
    """Cut or padded to `length`."""
    tokens = np.zeros((len(context.sides), 2, length), np.int32)
    tokens[..., : context.sides.shape[-1]] = context.vocabulary.vector_rows(context.sides[..., :length])
    return Sides(tokens)


class BiGRUEncoder(Encoder):
    settings = Encoder.settings | {"cell"}

    def init(self, key: jax.Array) -> BiRNN:
        return init_birnn(key, self.init_cell, self.model.word_size, self.model.units)

    def collate(self, context: Context, length: int) -> Sides:
        return sides_of(context, length)

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Packed]:
        return sentence_packer(prepared, shards)


def sentence_packer(prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Packed]:
    """Packs each shard's sentences into rows, in one layout that fits all of `shards`."""
    clozes, bounds = prepared.clozes, prepared.sentence_clozes
    first_blanks, last_blanks = bounds[:-1], bounds[1:] - 1
    # A sentence's forward segment ends before its last blank, and its backward one begins after its first.
    # The length that is appended is that of sentence -1, which is none.
    lengths = np.append(clozes.before[last_blanks], np.int16(0)), np.append(clozes.after[first_blanks], np.int16(0))
    envelopes = [envelope(by_sentence[shards]) for by_sentence in lengths]
    layouts = [lay_out(longest, max(int(each[0]) for each in envelopes)) for longest in envelopes]
    rows, steps = max(layout.rows for layout in layouts), layouts[0].steps

    def time_major(places: np.ndarray) -> np.ndarray:
        return places % steps * rows + places // steps

    def pack(shard: Shard) -> Packed:
        tokens, segments = np.zeros((2, 2, steps * rows), np.int32)
        forward, backward = (by_sentence[shard.sentences] for by_sentence in lengths)
        starts = layouts[0].place(forward), layouts[1].place(backward)
        origins = (
            clozes.blanks[last_blanks[shard.sentences]] - forward,
            clozes.blanks[first_blanks[shard.sentences]] + 1,
        )
        for side, length in enumerate((forward, backward)):
            places, owners, positions = spread(starts[side], length)
            places = time_major(places)
            tokens[side, places] = clozes.tokens[origins[side][owners] + positions]
            segments[side, places] = owners + 1

        before, after = clozes.before[shard.clozes], clozes.after[shard.clozes]
        beside = np.stack([starts[0][shard.owners] + before - 1, (starts[1] + backward)[shard.owners] - after])
        neighbors = np.where(np.stack([before, after]) > 0, time_major(beside), steps * rows).astype(np.int32)
        shape = 2, steps, rows
        return Packed(prepared.vocabulary.vector_rows(tokens).reshape(shape), segments.reshape(shape), neighbors)

    return pack
