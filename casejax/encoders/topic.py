"""The gated model's second encoder, which pools the vectors of a few telling words."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from casejax.data.clozes import Context
from casejax.data.keys import keys_of
from casejax.encoders.base import Encoder, TrainingCollator
from casejax.model.gated import Bags, Topic

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared

BAGS = "context", "parts", "mentions", "words", "related"
"""The kinds of keys whose word vectors are pooled."""


class TopicEncoder(Encoder):
    settings = frozenset({"word_size"})
    can_update = True

    def init(self, key: jax.Array) -> Topic:
        return Topic(jnp.full((len(BAGS), self.model.word_size), 0.5, jnp.float32))

    def collate(self, context: Context, length: int) -> Bags:
        return self._with_vectors([keys_of(context, kind) for kind in BAGS])

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        def rows(prepared: "Prepared", clozes: np.ndarray) -> Bags:
            keys = prepared.keys_at(BAGS, clozes)
            return self._with_vectors([keys[kind] for kind in BAGS])

        prepared.keys(BAGS)  # finds those that are not cached in one pass
        return TrainingCollator(rows)

    def _with_vectors(self, bags: list[np.ndarray]) -> Bags:
        return Bags([words * (words < self.vocabulary.stored.vectors) for words in bags])
