"""Which sentences are in each batch. It depends on the seed, and not on the number of devices."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from casejax.data.by_sentence import segment_lengths
from casejax.data.packing import balance, stratify
from casejax.data.prepared import Prepared
from casejax.data.sizes import MANY_CLOZES
from casejax.encoders.base import Encoder

_BLOCKS_PER_CHUNK = 256
_COMMON_SHARE = 3e-4
"""An answer with a larger share of the clozes is thinned, to the geometric mean of that share and this."""


class Schedule(NamedTuple):
    """A *chunk* is the part of the corpus that the devices hold at one time. An epoch goes through each in turn."""

    chunks: list[np.ndarray]
    """The sentences of each, in order."""
    batches: np.ndarray
    """[epochs, chunks, dispatches, steps, sentences]: places in the chunk, then -1."""


def rotating_samples(sentences: np.ndarray, share: float, epochs: int, random: np.random.Generator) -> list[np.ndarray]:
    """A share of the sentences for each epoch, which takes up where the one before left off."""
    if share >= 1:
        return [sentences] * epochs
    shuffled, size = random.permutation(sentences), math.ceil(share * len(sentences))
    return [shuffled.take(np.arange(epoch * size, (epoch + 1) * size), mode="wrap") for epoch in range(epochs)]


def thinned_posts(prepared: Prepared, epochs: int, random: np.random.Generator) -> list[np.ndarray]:
    """The sentences of each epoch, with those of common answers subsampled, as word2vec does with common words.

    A sentence's chance of being kept is that of its rarest answer.
    """
    posts, clozes = prepared.sentences("posts"), prepared.size("posts")
    bounds, words = prepared.sentence_clozes[: len(posts) + 1], prepared.remapped().clozes.answer_words(slice(clozes))
    mentions = np.array(prepared.summary.mentions, np.float32)
    rarest = np.minimum.reduceat(mentions[prepared.vocabulary.answer_of[words]], bounds[:-1])
    chances, fewest = np.sqrt(np.float32(_COMMON_SHARE * clozes) / rarest), max(MANY_CLOZES, clozes / 2)
    # A corpus that is small, or has few answers, has less to spare.
    while chances.min() < 1 and np.minimum(chances, 1) @ np.diff(bounds) < fewest:
        chances *= 1.1
    # Each epoch takes the next stretch of a sentence's unit interval, so that its turns are evenly spaced.
    phases = random.random(len(posts), np.float32)
    return [posts[(phases + epoch * chances) % 1 < chances] for epoch in range(epochs)]


def make_schedule(
    prepared: Prepared,
    epochs: Sequence[np.ndarray],
    batch_size: int,
    chunk_size: int,
    encoders: Collection[Encoder],
    random: np.random.Generator,
) -> Schedule:
    """`epochs` has the sentences of each. The two sizes are numbers of clozes, and are met roughly."""
    cloze_counts = prepared.cloze_counts[:-1]
    is_in_epoch = np.zeros((len(epochs), len(cloze_counts)), bool)
    for epoch, sentences in enumerate(epochs):
        is_in_epoch[epoch, sentences] = True
    used = np.flatnonzero(is_in_epoch.any(0)).astype(np.int32)
    needed = -(-int(cloze_counts[used].sum()) // chunk_size)
    # Two chunks are in memory at a time, so a corpus of twice their size may as well stay there.
    chunks = _interleaved(prepared, used, needed if needed > 2 else 1)

    clozes = max(int(cloze_counts[sentences].sum()) for sentences in epochs) / len(chunks)
    fewest_sentences = min(int(is_in_epoch[:, chunk].sum(1).min()) for chunk in chunks)
    wanted_steps = max(min(math.ceil(clozes / batch_size), fewest_sentences), 1)
    most_at_once = min((encoder.steps_per_dispatch for encoder in encoders), default=Encoder.steps_per_dispatch)
    dispatches = -(-wanted_steps // most_at_once)
    # Dispatches are all of one length, so that one program serves. Batches change size a little to make it so.
    steps = min(round(wanted_steps / dispatches), max(fewest_sentences // dispatches, 1)) * dispatches
    sizes = _sizes(prepared, cloze_counts)

    def batches_of(chunk: np.ndarray, is_in: np.ndarray) -> np.ndarray:
        places = is_in[chunk].nonzero()[0].astype(np.int32)
        for encoder in encoders:
            if (costs := encoder.costs(prepared, chunk[places])) is not None:
                return balance(places, costs, steps, random)
        return stratify(places, sizes[chunk[places]], steps, random)

    parts = [batches_of(chunk, is_in) for is_in in is_in_epoch for chunk in chunks]
    batches = np.full((len(parts), steps, max(part.shape[1] for part in parts)), -1, np.int32)
    for row, part in zip(batches, parts, strict=True):
        row[:, : part.shape[1]] = part
    return Schedule(chunks, batches.reshape(len(epochs), len(chunks), dispatches, steps // dispatches, -1))


def _interleaved(prepared: Prepared, sentences: np.ndarray, chunks: int) -> list[np.ndarray]:
    """Each chunk samples all the posts and all the questions, in blocks that are long enough to be read quickly."""
    posts, questions = np.split(sentences, [sentences.searchsorted(len(prepared.sentences("posts")))])
    blocks = [block for origin in (posts, questions) for block in np.array_split(origin, chunks * _BLOCKS_PER_CHUNK)]
    return [np.concatenate(blocks[chunk::chunks]) for chunk in range(chunks)]


def _sizes(prepared: Prepared, cloze_counts: np.ndarray) -> np.ndarray:
    """A number to sort sentences by: their clozes, then the lengths of their forward and backward segments."""
    forward, backward = np.minimum(segment_lengths(prepared), 63)
    return np.minimum(cloze_counts, 15).astype(np.uint16) << 12 | (forward << 6 | backward).astype(np.uint16)
