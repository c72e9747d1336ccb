"""Training batches. The host lays out a chunk of the corpus, and each device gathers its shard of a batch from that."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from casejax.data.by_sentence import clozes_in, largest_group, token_counts
from casejax.data.leave_one_out import is_counted, left_out_counts
from casejax.data.prepared import Prepared
from casejax.data.tables import TableIndex, by_stack
from casejax.encoders.base import Encoder, Shard
from casejax.model.backends.indexing import take
from casejax.model.batch import AnyArray, Batch, Examples
from casejax.model.sparse import Channel
from casejax.support import parallel
from casejax.training.schedule import Schedule

_CHUNK_BYTES = 2**28
_BYTES_BESIDE_LOOKUPS = 128
_SENTENCES_AT_ONCE = 2**13


class Chunk(NamedTuple):
    """N clozes, sentence by sentence. Every chunk of a stage is padded to the same shapes."""

    examples: Examples
    """With a row for each cloze, in which the encoders' inputs are not packed yet."""
    blanks: Int[AnyArray, " N"]
    before: Int[AnyArray, " N"]
    after: Int[AnyArray, " N"]
    tokens: Int[AnyArray, " tokens"]
    """The sentences' words, as rows of the word vectors."""
    sentence_clozes: Int[AnyArray, " sentences+1"]


def chunk_size(prepared: Prepared, channels: Sequence[Channel], group_size: int) -> int:
    """How many clozes fit in a chunk. Each key has a row number, and may have a count for each member of a group."""
    keys = prepared.keys(channel.keys for channel in channels)
    cloze_bytes = sum(keys[channel.keys].shape[1] for channel in channels) * (4 + group_size)
    return _CHUNK_BYTES // (cloze_bytes + _BYTES_BESIDE_LOOKUPS)


class Batches:
    """A schedule's batches, each split into `devices` shards of one shape. `weights` are the clozes' in the loss."""

    def __init__(
        self,
        prepared: Prepared,
        schedule: Schedule,
        devices: int,
        encoders: Mapping[str, Encoder],
        channels: Sequence[Channel],
        index: TableIndex,
        weights: np.ndarray | None = None,
    ) -> None:
        self.prepared, self.channels, self.index, self._weights = prepared, channels, index, weights
        self.chunks = schedule.chunks
        self.epochs, chunks, dispatches, self.steps_per_dispatch, places = schedule.batches.shape
        self.steps_per_chunk = dispatches * self.steps_per_dispatch
        self.steps_per_epoch = chunks * self.steps_per_chunk
        self.steps = self.epochs * self.steps_per_epoch
        batches = np.pad(schedule.batches.reshape(self.steps, -1), ((0, 0), (0, -places % devices)), constant_values=-1)
        self.sentences = batches.reshape(self.steps, -1, devices).swapaxes(1, 2)
        """[steps, devices, sentences]: places in the step's chunk, then -1."""

        shards = self._in_corpus(self.sentences).reshape(self.steps * devices, -1)
        shard_sizes = prepared.cloze_counts[shards].sum(-1).reshape(self.steps, devices)
        self.sizes = shard_sizes.sum(-1)
        """The number of clozes in each batch."""
        self._capacity = -(-int(shard_sizes.max()) // 8) * 8
        self._collators = {name: encoder.training_collator(prepared, shards) for name, encoder in encoders.items()}
        self._largest_group = max(largest_group(prepared, chunk) for chunk in self.chunks)
        self._most_clozes = max(int(prepared.cloze_counts[chunk].sum()) for chunk in self.chunks)
        self._most_tokens = max(int(token_counts(prepared.remapped(), chunk).sum()) for chunk in self.chunks)

    def _in_corpus(self, sentences: np.ndarray) -> np.ndarray:
        by_chunk = sentences.reshape(self.epochs, len(self.chunks), -1)
        return np.stack([np.append(chunk, np.int32(-1))[by_chunk[:, n]] for n, chunk in enumerate(self.chunks)], axis=1)

    def chunk_of(self, step: int) -> int:
        return step // self.steps_per_chunk % len(self.chunks)

    def lay_out(self, number: int) -> Chunk:
        """On the host: all that training needs of a chunk's clozes. None of it depends on the step."""
        sentences = self.chunks[number]
        sentence_clozes = np.append(0, np.cumsum(self.prepared.cloze_counts[sentences]))
        sentence_tokens = np.append(0, np.cumsum(token_counts(self.prepared.remapped(), sentences)))
        template = self._rows(self.prepared, sentences[:1], 0)[0]
        rows = jax.tree.map(lambda array: np.zeros((self._most_clozes, *array.shape[1:]), array.dtype), template)
        tokens = np.zeros(self._most_tokens, np.int32)

        def fill(start: int) -> None:
            part = sentences[start : start + _SENTENCES_AT_ONCE]
            own_rows, own_tokens = self._rows(self.prepared.remapped(), part, sentence_tokens[start])
            jax.tree.map(functools.partial(_write, sentence_clozes[start]), rows, own_rows)
            _write(sentence_tokens[start], tokens, own_tokens)

        with parallel.threads(min(parallel.cores(), 8)) as map_parts:
            list(map_parts(fill, range(0, len(sentences), _SENTENCES_AT_ONCE)))
        padding = 0, max(map(len, self.chunks)) - len(sentences)
        return Chunk._make([*rows, tokens, np.pad(sentence_clozes, padding, mode="edge").astype(np.int32)])

    def _rows(self, prepared: Prepared, sentences: np.ndarray, first_token: int) -> tuple[Any, np.ndarray]:
        """A `Chunk`'s arrays by cloze, and its tokens, for some of its sentences."""
        (clozes, owners), lengths = clozes_in(prepared, sentences), token_counts(prepared, sentences)
        before, after = prepared.clozes.before[clozes], prepared.clozes.after[clozes]
        firsts, starts = prepared.sentence_clozes[sentences], np.cumsum(lengths) - lengths
        starts_in_corpus = prepared.clozes.blanks[firsts] - prepared.clozes.before[firsts]
        tokens = prepared.clozes.tokens[np.arange(lengths.sum()) + np.repeat(starts_in_corpus - starts, lengths)]
        blanks = (first_token + starts[owners] + before).astype(np.int32)
        return (self._examples(prepared, clozes), blanks, before, after), prepared.vocabulary.vector_rows(tokens)

    def _examples(self, prepared: Prepared, clozes: np.ndarray) -> Examples:
        keys = prepared.keys_at((channel.keys for channel in self.channels), clozes)
        lookups = self.index.lookups(self.channels, keys)
        for stack, channels in by_stack(self.channels).items():
            if any(map(is_counted, channels)):
                left_out = left_out_counts(prepared, channels, clozes, keys, self._largest_group)
                lookups[stack] = lookups[stack].replace(left_out=left_out)
        inputs = {name: collator.rows(prepared, clozes) for name, collator in self._collators.items()}
        batch = Batch(inputs, lookups, prepared.clozes.kinds[clozes].astype(np.int32))
        answers = prepared.vocabulary.answer_of[prepared.clozes.answer_words(clozes)]
        weights = np.ones(len(clozes), np.float32) if self._weights is None else self._weights[clozes]
        return Examples(batch, answers, weights, clozes.astype(np.int32))

    def gather(self, chunk: Chunk, sentences: Int[Array, " sentences"]) -> Examples:
        """On the device: one shard, from its row of `self.sentences`."""
        firsts = take(chunk.sentence_clozes, jnp.maximum(sentences, 0))
        counts = jnp.where(sentences >= 0, take(chunk.sentence_clozes, sentences + 1) - firsts, 0)
        ends, slots = jnp.cumsum(counts), jnp.arange(self._capacity, dtype=jnp.int32)
        is_real = slots < ends[-1]
        owners = jnp.minimum(jnp.searchsorted(ends, slots, "right", method="scan_unrolled"), len(sentences) - 1)
        clozes = jnp.where(is_real, take(firsts + counts - ends, owners) + slots, 0)

        examples = jax.tree.map(lambda rows: take(rows, clozes), chunk.examples)
        before, after = (take(side, clozes).astype(jnp.int32) for side in (chunk.before, chunk.after))
        shard = Shard(chunk.tokens, take(chunk.blanks, clozes), before, after, owners, is_real, len(sentences))
        inputs = {name: self._collators[name].pack(rows, shard) for name, rows in examples.batch.inputs.items()}
        weights = jnp.where(is_real, examples.weights, 0)
        return examples.replace(batch=examples.batch.replace(inputs=inputs), weights=weights)


def _write(start: int, array: np.ndarray, rows: np.ndarray) -> None:
    array[start : start + len(rows)] = rows
