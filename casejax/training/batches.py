"""Training batches. Each is a function of the seed and the step, and holds the same clozes on any number of devices."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from casejax.data.arrays import ragged_range
from casejax.data.leave_one_out import LeftOutCounter, is_counted
from casejax.data.packing import balance, stratify
from casejax.data.prepared import Prepared
from casejax.data.tables import TableIndex, by_stack
from casejax.encoders.base import Encoder, Shard
from casejax.model.batch import Batch, Examples
from casejax.model.sparse import Channel


def schedule(
    prepared: Prepared,
    always: np.ndarray,
    post_clozes: int,
    epochs: int,
    batch_size: int,
    seed: int,
    encoders: Collection[Encoder] = (),
) -> np.ndarray:
    """The sentences of every batch, [epochs, steps, sentences or -1].

    Each epoch has the sentences `always`, and posts with about `post_clozes` clozes, taking up where the last left off.
    """
    bounds, clozes, random = prepared.sentence_clozes, prepared.clozes, np.random.default_rng(seed)
    blanks = np.diff(bounds)
    # A sentence's size, for stratifying: its blanks, then the lengths of its forward and backward segments.
    features = (
        np.minimum(blanks, 15),
        np.minimum(clozes.before[bounds[1:] - 1], 63),
        np.minimum(clozes.after[bounds[:-1]], 63),
    )
    sizes = (features[0] << 12 | features[1] << 6 | features[2]).astype(np.uint16)
    posts = random.permutation(prepared.sentences("posts"))
    taken = round(len(posts) * post_clozes / max(prepared.size("posts"), 1))
    steps = -(-(int(blanks[always].sum()) + post_clozes * bool(taken)) // batch_size)
    steps = max(1, min(steps, len(always) + taken))

    def epoch(number: int) -> np.ndarray:
        pool = np.append(always, posts.take(np.arange(number * taken, (number + 1) * taken), mode="wrap"))
        for encoder in encoders:
            if (costs := encoder.costs(prepared, pool)) is not None:
                return balance(pool.astype(np.int32), costs, steps, random)
        return stratify(pool.astype(np.int32), sizes[pool], steps, random)

    by_epoch = [epoch(number) for number in range(epochs)]
    places = max(batches.shape[1] for batches in by_epoch)
    return np.stack(
        [np.pad(batches, ((0, 0), (0, places - batches.shape[1])), constant_values=-1) for batches in by_epoch]
    )


def inverse_tag_frequency(prepared: Prepared) -> np.ndarray:
    """Loss weights: the mean over a post's tags of 1 / the tag's clozes, scaled to average 1. Other clozes have 1."""
    tags = prepared.clozes.tags[: prepared.size("posts")]
    tagged = (tags[:, 0] > 0).nonzero()[0]
    tags = tags[tagged]
    inverse = ((tags > 0) / np.bincount(tags.ravel())[tags]).sum(1) / (tags > 0).sum(1)
    weights = np.ones(len(prepared.clozes.blanks), np.float32)
    weights[tagged] = inverse * len(inverse) / inverse.sum()
    return weights


class Batches:
    """Builds the shards of the batches of a `schedule`, all of one shape. `weights` are the clozes' in the loss."""

    def __init__(
        self,
        prepared: Prepared,
        sentences: np.ndarray,
        shards: int,
        encoders: Mapping[str, Encoder],
        channels: Sequence[Channel],
        index: TableIndex,
        weights: np.ndarray | None = None,
    ) -> None:
        self.prepared, self.channels, self.index, self._weights = prepared, channels, index, weights
        self.epochs, self.steps_per_epoch, places = sentences.shape
        self.steps = self.epochs * self.steps_per_epoch
        sentences = np.pad(sentences.reshape(self.steps, -1), ((0, 0), (0, -places % shards)), constant_values=-1)
        self._sentences = sentences.reshape(self.steps, -1, shards).swapaxes(1, 2)
        self._blanks = np.append(np.diff(prepared.sentence_clozes), 0).astype(np.int16)
        shard_sizes = self._blanks[self._sentences].sum(-1)
        self.sizes = shard_sizes.sum(-1)
        """The number of clozes in each batch."""
        self._capacity = -(-int(shard_sizes.max()) // 8) * 8

        every_shard = self._sentences.reshape(self.steps * shards, -1)
        self._collators = {name: encoder.training_collator(prepared, every_shard) for name, encoder in encoders.items()}
        self._keys = prepared.keys(channel.keys for channel in channels)
        is_used = np.zeros(len(self._blanks), bool)
        is_used[sentences] = True
        self._left_out = {
            stack: LeftOutCounter(prepared, members, np.repeat(is_used, self._blanks))
            for stack, members in by_stack(channels).items()
            if any(map(is_counted, members))
        }

    def shard(self, step: int, device: int) -> Examples:
        sentences = self._sentences[step, device]
        size = int(self._blanks[sentences].sum())
        # A batch with fewer sentences than devices leaves a shard empty. It repeats another's, at weight zero.
        sentences = sentences[sentences >= 0] if size else self._sentences[step, 0, :1]
        owners, positions = (np.resize(x, self._capacity) for x in ragged_range(self._blanks[sentences]))
        clozes = self.prepared.sentence_clozes[sentences][owners] + positions

        keys = {kind: by_cloze.take(clozes, axis=0) for kind, by_cloze in self._keys.items()}
        lookups = self.index.lookups(self.channels, keys)
        for stack, count_left_out in self._left_out.items():
            lookups[stack] = lookups[stack].replace(left_out=count_left_out(clozes, keys))
        inputs = {name: collate(Shard(sentences, clozes, owners)) for name, collate in self._collators.items()}
        batch = Batch(inputs, lookups, self.prepared.clozes.kinds[clozes].astype(np.int32))

        answers = self.prepared.vocabulary.answer_of[self.prepared.clozes.answer_words(clozes)]
        weights = (np.arange(len(clozes)) < size) * (1 if self._weights is None else self._weights[clozes])
        return Examples(batch, answers, weights.astype(np.float32), clozes.astype(np.int32))
