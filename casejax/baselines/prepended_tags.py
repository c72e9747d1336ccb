"""BiGRU-PT, from appendix B of the paper: the tags are put before each sentence, as ordinary words."""

import copy
import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from casejax.data.arrays import ragged_range
from casejax.data.clozes import Context
from casejax.encoders.base import Shard
from casejax.encoders.bigru import BiGRUEncoder, sentence_packer, sides_of
from casejax.model.batch import Kind, Packed, Sides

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

    def training_collator(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Packed]:
        # Each sentence is packed as if it began earlier, and its tags are then written over those first steps.
        is_prepended = self._is_prepended(prepared.clozes.tags, prepared.clozes.kinds)
        longer = copy.copy(prepared)
        longer.clozes = prepared.clozes._replace(before=prepared.clozes.before + is_prepended.sum(1, dtype=np.int16))
        pack = sentence_packer(longer, shards)

        def pack_with_tags(shard: Shard) -> Packed:
            packed = pack(shard)
            clozes, places = ragged_range(is_prepended[shard.clozes].sum(1))
            steps_back = longer.clozes.before[shard.clozes][clozes] - 1 - places
            tags = prepared.clozes.tags[shard.clozes, : self.most_tags][is_prepended[shard.clozes]]
            cells = packed.neighbors[0, clozes] - steps_back * packed.tokens.shape[-1]
            packed.tokens[0].flat[cells] = self.vocabulary.vector_rows(tags)
            return packed

        return pack_with_tags
