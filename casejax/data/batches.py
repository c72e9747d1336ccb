"""Training batches. Each is a function of the seed and the step, and holds the same clozes on any number of devices."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from casejax.data.arrays import ragged_range
from casejax.data.counts import counted_keys
from casejax.data.feeds import Feed, Shard
from casejax.data.packing import balance, deal
from casejax.data.prepared import Prepared
from casejax.data.shelves import Shelves
from casejax.model.batch import Batch, Examples, LeftOut
from casejax.model.channels import Channel


def schedule(
    prepared: Prepared,
    always: np.ndarray,
    post_clozes: int,
    epochs: int,
    batch_size: int,
    seed: int,
    feeds: Collection[Feed] = (),
) -> np.ndarray:
    """The sentences of every batch, [epochs, steps, sentences or -1].

    Each epoch has the sentences `always`, and posts with about `post_clozes` clozes, taking up where the last left off.
    """
    bounds, clozes, random = prepared.sentence_clozes, prepared.clozes, np.random.default_rng(seed)
    blanks = np.diff(bounds)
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
        for feed in feeds:
            if (costs := feed.costs(prepared, pool)) is not None:
                return balance(pool.astype(np.int32), costs, steps, random)
        return deal(pool.astype(np.int32), sizes[pool], steps, random)

    dealt = [epoch(number) for number in range(epochs)]
    places = max(hands.shape[1] for hands in dealt)
    return np.stack([np.pad(hands, ((0, 0), (0, places - hands.shape[1])), constant_values=-1) for hands in dealt])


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
    """Builds the shards of the batches of a `schedule`, all of one shape."""

    def __init__(
        self,
        prepared: Prepared,
        sentences: np.ndarray,
        shards: int,
        feeds: Mapping[str, Feed],
        channels: Sequence[Channel],
        shelves: Shelves,
        weights: np.ndarray | None = None,
    ) -> None:
        self._weights = weights
        self.prepared, self.channels, self.shelves = prepared, channels, shelves
        self.epochs, self.steps_per_epoch, places = sentences.shape
        self.steps = self.epochs * self.steps_per_epoch
        sentences = np.pad(sentences.reshape(self.steps, -1), ((0, 0), (0, -places % shards)), constant_values=-1)
        self._sentences = sentences.reshape(self.steps, -1, shards).swapaxes(1, 2)
        self._blanks = np.append(np.diff(prepared.sentence_clozes), 0).astype(np.int16)
        sizes = self._blanks[self._sentences].sum(-1)
        self.sizes = sizes.sum(-1)
        """The number of clozes in each batch."""
        self._capacity = -(-int(sizes.max()) // 8) * 8
        every_shard = self._sentences.reshape(self.steps * shards, -1)
        self._layouts = {name: feed.plan(prepared, every_shard) for name, feed in feeds.items()}

        self._members, self._own = prepared.array("members"), prepared.array("own")
        used = np.zeros(len(self._blanks), bool)
        used[sentences] = True
        self._slots = int(np.diff(self._own)[np.repeat(used, self._blanks)].max())
        sources = {channel.name: channel.table.split(".") for channel in channels}
        self._counted = {name: source for name, source in sources.items() if source[0] in prepared.manifest.clozes}
        self._keys = prepared.keys(
            [*(channel.keys for channel in channels), *(kind for _, kind in self._counted.values())]
        )

    def shard(self, step: int, index: int) -> Examples:
        sentences = self._sentences[step, index]
        real = int(self._blanks[sentences].sum())
        # A batch with fewer sentences than devices leaves a shard empty. It repeats another's, at weight zero.
        sentences = sentences[sentences >= 0] if real else self._sentences[step, 0, :1]
        owners, positions = (np.resize(x, self._capacity) for x in ragged_range(self._blanks[sentences]))
        chosen = self.prepared.sentence_clozes[sentences][owners] + positions
        shard = Shard(sentences, chosen, owners)
        keys = {channel.name: self._keys[channel.keys].take(chosen, axis=0) for channel in self.channels}
        batch = Batch(
            texts={name: layout(shard) for name, layout in self._layouts.items()},
            rows=self.shelves.rows(self.channels, [*keys.values()]),
            kinds=self.prepared.clozes.kinds[chosen].astype(np.int32),
            left_out=self._left_out(chosen, keys) if self._counted else None,
        )
        answers = self.prepared.vocabulary.answer_of[self._words(chosen)]
        weights = (np.arange(len(chosen)) < real) * (1 if self._weights is None else self._weights[chosen])
        return Examples(batch, answers, weights.astype(np.float32), chosen.astype(np.int32))

    def _words(self, clozes: np.ndarray) -> np.ndarray:
        return self.prepared.clozes.tokens[self.prepared.clozes.blanks[clozes]]

    def _left_out(self, chosen: np.ndarray, keys: Mapping[str, np.ndarray]) -> LeftOut:
        """What each cloze and the rest of its group added to the rows that it looks up."""
        first, stop = self._own.take(chosen, axis=0).T
        clozes, positions = ragged_range(stop - first)
        members = self._members[first[clozes] + positions]
        words = self._words(members)
        member_answers = self.prepared.vocabulary.answer_of[words]
        _, earliest, same = np.unique(clozes << 32 | member_answers, return_index=True, return_inverse=True)
        places = positions[earliest[same]]
        answers = np.repeat(member_answers[positions == 0, None], self._slots, axis=1)
        answers[clozes, places] = member_answers

        counts = {}
        for name, (source, kind) in self._counted.items():
            low, high = self.prepared.manifest.clozes[source]
            pairs = ((members >= low) & (members < high)).nonzero()[0]
            counted = counted_keys(kind, self._keys[kind].take(members[pairs], axis=0), words[pairs])
            asked = keys[name][clozes[pairs]]
            hits = np.zeros(asked.shape, np.uint8)
            for column in counted.T[counted.any(0)]:
                hits += asked == column[:, None]
            pair, key = (hits * (asked != 0)).nonzero()
            counts[name] = np.zeros((*keys[name].shape, self._slots), np.uint8)
            np.add.at(counts[name], (clozes[pairs[pair]], key, places[pairs[pair]]), hits[pair, key])
        return LeftOut(answers, counts)
