"""BiGRU-PT, from appendix B of the paper: the tags are put before each sentence, as ordinary words."""

import copy
import dataclasses
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from casejax.data.arrays import padded, ragged_range
from casejax.data.clozes import Context
from casejax.encoders.base import Shard, TrainingCollator
from casejax.encoders.bigru import BiGRUEncoder, sides_of
from casejax.encoders.sentence_rows import sentence_packer
from casejax.model.batch import PADDING, Packed, Sides
from casejax.model.kinds import Kind

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared


@dataclasses.dataclass(eq=False, kw_only=True)
class PrependedTagsEncoder(BiGRUEncoder):
    most_tags: int

    def _is_prepended(self, tags: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """A question is led by its first tag already, so it gets only the others."""
        is_prepended = tags[:, : self.most_tags] > 0
        is_prepended[:, 0] &= kinds == Kind.POST
        return is_prepended

    def collate(self, context: Context, length: int) -> Sides:
        tokens = np.pad(sides_of(context, length).tokens, ((0, 0), (0, 0), (0, self.most_tags)))
        is_prepended = self._is_prepended(context.tags, context.kinds)
        clozes, places = ragged_range(is_prepended.sum(1))
        farthest = (tokens[:, 0] > 0).sum(1) + is_prepended.sum(1) - 1
        tags = context.tags[:, : self.most_tags][is_prepended]
        tokens[clozes, 0, farthest[clozes] - places] = self.vocabulary.vector_rows(tags)
        return Sides(tokens)

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> TrainingCollator:
        # Each sentence is packed as if it began earlier, and its tags are then written over those first steps.
        counts = self._is_prepended(prepared.clozes.tags, prepared.clozes.kinds).sum(1, dtype=np.int16)
        longer = copy.copy(prepared)
        longer.clozes = prepared.clozes._replace(before=prepared.clozes.before + counts)
        pack = sentence_packer(longer, shards)

        def rows(prepared: "Prepared", clozes: np.ndarray) -> np.ndarray:
            tags = prepared.clozes.tags[clozes, : self.most_tags]
            prepended = tags[self._is_prepended(tags, prepared.clozes.kinds[clozes])]
            return padded(self.vocabulary.vector_rows(prepended), counts[clozes], self.most_tags)

        def pack_with_tags(tags: Int[Array, "Q K"], shard: Shard) -> Packed:
            is_tag = (tags != PADDING) & shard.is_real[:, None]
            before = shard.before + is_tag.sum(1, dtype=jnp.int32)
            packed = pack(shard._replace(before=before))
            _, steps, rows = packed.tokens.shape
            steps_back = before[:, None] - 1 - jnp.arange(self.most_tags, dtype=jnp.int32)[None]
            cells = jnp.where(is_tag, packed.neighbors[0, :, None] - steps_back * rows, steps * rows)
            tokens = packed.tokens.reshape(2, -1).at[0, cells].set(tags, mode="drop")
            return packed._replace(tokens=tokens.reshape(2, steps, rows))

        return TrainingCollator(rows, pack_with_tags)
