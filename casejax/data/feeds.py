"""Feeds: the host's half of an encoder, which lays out the arrays that it reads."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from casejax.data.clozes import Clozes, Context, context_of
from casejax.data.keys import keys_of
from casejax.data.packing import envelope, lay_out, spread
from casejax.data.vocabulary import Vocabulary
from casejax.model.batch import Bags, Packed, Sides

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared


class Shard(NamedTuple):
    """One device's part of a training batch."""

    sentences: np.ndarray
    clozes: np.ndarray
    """Padded to a fixed length with repeats of a real cloze."""
    owners: np.ndarray
    """Each cloze's place in `sentences`."""


class Feed:
    batch_size = 2048
    """The most questions that a CPU should encode at once. Large activations are better kept in its cache."""

    def lengths(self, clozes: Clozes, vocabulary: Vocabulary, unknown: Sequence[str]) -> np.ndarray:
        """How long the encoder finds each cloze. Questions are batched with others of like length."""
        return clozes.before + clozes.after

    def ask(self, context: Context, length: int) -> Any:
        """A pytree whose arrays lead with the question axis. No side of a blank is longer than `length`."""
        raise NotImplementedError

    def costs(self, prepared: "Prepared", sentences: np.ndarray) -> np.ndarray | None:
        """A feed whose encoder dominates a step says what each sentence costs, and gets batches of equal cost."""
        return None

    def plan(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Any]:
        """A function that lays out any of `shards`, [shards, sentences or -1], in one fixed shape."""
        length = int(max(prepared.clozes.before.max(), prepared.clozes.after.max(), 4))
        return lambda shard: self.ask(context_of(prepared.clozes, shard.clozes, prepared.vocabulary), length)


class SweepFeed(Feed):
    """For the BiGRU. In training, the blanks of a sentence share one sweep."""

    def ask(self, context: Context, length: int) -> Sides:
        tokens = np.zeros((len(context.sides), 2, length), np.int32)
        tokens[..., : context.sides.shape[-1]] = context.vocabulary.vector_rows(context.sides[..., :length])
        return Sides(tokens)

    def plan(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Packed]:
        clozes, bounds = prepared.clozes, prepared.sentence_clozes
        # Forward stops at a sentence's last blank, and backward at its first. The place after the last is for -1.
        stops = bounds[1:] - 1, bounds[:-1]
        reaches = clozes.before, clozes.after
        lengths = [np.append(reach[stop], np.int16(0)) for reach, stop in zip(reaches, stops, strict=True)]
        envelopes = [envelope(length[shards]) for length in lengths]
        layouts = [lay_out(longest, max(int(each[0]) for each in envelopes)) for longest in envelopes]
        rows, steps = max(layout.rows for layout in layouts), layouts[0].steps

        def time_major(places: np.ndarray) -> np.ndarray:
            return places % steps * rows + places // steps

        def pack(shard: Shard) -> Packed:
            tokens, opens = np.zeros((2, steps * rows), np.int32), np.zeros((2, steps * rows), bool)
            neighbours = np.empty((2, len(shard.clozes)), np.int32)
            for side, direction in enumerate((1, -1)):
                length = lengths[side][shard.sentences]
                starts = layouts[side].place(length)
                origins = clozes.blanks[stops[side][shard.sentences]] - direction * length
                places, segments, positions = spread(starts, length)
                tokens[side, time_major(places)] = clozes.tokens[origins[segments] + direction * positions]
                opens[side, time_major(starts[length > 0])] = True
                reach = reaches[side][shard.clozes]
                neighbours[side] = np.where(reach > 0, time_major(starts[shard.owners] + reach - 1), steps * rows)
            shape = 2, steps, rows
            return Packed(prepared.vocabulary.vector_rows(tokens).reshape(shape), opens.reshape(shape), neighbours)

        return pack


BAGS = "context", "parts", "mentions", "words", "related"
"""The kinds of keys whose word vectors the topic encoder pools."""


class TopicFeed(Feed):
    def ask(self, context: Context, length: int) -> Bags:
        return self._bags([keys_of(context, kind) for kind in BAGS], context.vocabulary)

    def plan(self, prepared: "Prepared", shards: np.ndarray) -> Callable[[Shard], Bags]:
        keys = prepared.keys(BAGS)
        return lambda shard: self._bags([keys[kind].take(shard.clozes, axis=0) for kind in BAGS], prepared.vocabulary)

    def _bags(self, bags: list[np.ndarray], vocabulary: Vocabulary) -> Bags:
        return Bags([keys * (keys < vocabulary.stored.vectors) for keys in bags])
