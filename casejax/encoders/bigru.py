"""The paper's encoder."""

from typing import TYPE_CHECKING

import jax
import numpy as np

from casejax.data.clozes import Context
from casejax.encoders.base import Encoder, InitCell, TrainingCollator
from casejax.encoders.sentence_rows import sentence_packer
from casejax.model.batch import Sides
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
    can_update = True

    def init(self, key: jax.Array) -> BiRNN:
        return init_birnn(key, self.init_cell, self.model.word_size, self.model.units)

    def collate(self, context: Context, length: int) -> Sides:
        return sides_of(context, length)

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        pack = sentence_packer(prepared, shards)
        return TrainingCollator(rows=lambda prepared, clozes: (), pack=lambda rows, shard: pack(shard))
