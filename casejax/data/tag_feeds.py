"""Feeds that show an encoder the context tags."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from casejax.data.arrays import ragged_range, table_rows
from casejax.data.clozes import Context
from casejax.data.feeds import Feed, Shard, SweepFeed
from casejax.data.keys import keys_of
from casejax.model.batch import Kind, Packed, Sides
from casejax.model.tag_encoders import Conditioned, TagSet

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared


class TagSetFeed(Feed):
    """The same context entities that CASE-CC looks up."""

    def __init__(self, listed: np.ndarray) -> None:
        self.listed = listed

    def ask(self, context: Context, length: int) -> TagSet:
        return TagSet(table_rows(self.listed, keys_of(context, "context")))

    def plan(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], TagSet]:
        keys = prepared.keys(["context"])["context"]
        return lambda shard: TagSet(table_rows(self.listed, keys.take(shard.clozes, axis=0)))


class PrependedFeed(SweepFeed):
    """Puts up to `most` tags before each sentence. A question is led by its first already, so it gets the others."""

    def __init__(self, most: int) -> None:
        self.most = most

    def _added(self, tags: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        added = tags[:, : self.most] > 0
        added[:, 0] &= kinds == Kind.POST
        return added

    def ask(self, context: Context, length: int) -> Sides:
        tokens: Any = np.pad(super().ask(context, length).tokens, ((0, 0), (0, 0), (0, self.most)))
        added = self._added(context.tags, context.kinds)
        clozes, places = ragged_range(added.sum(1))
        farthest = (tokens[:, 0] > 0).sum(1) + added.sum(1) - 1
        tags = context.tags[:, : self.most][added]
        tokens[clozes, 0, farthest[clozes] - places] = context.vocabulary.vector_rows(tags)
        return Sides(tokens)

    def plan(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Packed]:
        # Each sentence is packed as if it began earlier, and its tags are then written over those first steps.
        added = self._added(prepared.clozes.tags, prepared.clozes.kinds)
        longer = copy.copy(prepared)
        longer.clozes = prepared.clozes._replace(before=prepared.clozes.before + added.sum(1, dtype=np.int16))
        pack = super().plan(longer, shards)

        def with_tags(shard: Shard) -> Packed:
            packed: Any = pack(shard)
            clozes, places = ragged_range(added[shard.clozes].sum(1))
            steps_back = longer.clozes.before[shard.clozes][clozes] - 1 - places
            tags = prepared.clozes.tags[shard.clozes, : self.most][added[shard.clozes]]
            cells = packed.places[0, clozes] - steps_back * packed.tokens.shape[-1]
            packed.tokens[0].flat[cells] = prepared.vocabulary.vector_rows(tags)
            return packed

        return with_tags


class ConditionedFeed(Feed):
    """One tag for each sentence: a question's first, and in training a post's tags by turns, sentence by sentence."""

    def __init__(self, listed: np.ndarray) -> None:
        self.listed = listed

    def ask(self, context: Context, length: int) -> Conditioned:
        text = SweepFeed().ask(context, length)
        tags: Any = np.broadcast_to(table_rows(self.listed, context.tags[:, :1, None]), text.tokens.shape)
        return Conditioned(text, tags)

    def plan(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Conditioned]:
        pack, clozes = SweepFeed().plan(prepared, shards), prepared.clozes

        def with_tags(shard: Shard) -> Conditioned:
            packed, own = pack(shard), clozes.tags[shard.clozes]
            turns = shard.sentences[shard.owners] % np.maximum((own > 0).sum(1), 1)
            chosen = table_rows(
                self.listed, own[np.arange(len(own)), turns * (clozes.kinds[shard.clozes] == Kind.POST)]
            )
            tags: Any = np.zeros(packed.tokens.shape, np.int32)
            for side, reach in enumerate((clozes.before, clozes.after)):
                readers, steps_back = ragged_range(reach[shard.clozes])
                tags[side].flat[packed.places[side, readers] - steps_back * tags.shape[-1]] = chosen[readers]
            return Conditioned(packed, tags)

        return with_tags
