"""Skip-gram word vectors with negative sampling."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from casejax.data.by_sentence import token_counts
from casejax.data.prepared import Prepared
from casejax.support.progress import progress
from casejax.training.optimizer import row_adagrad

_BLOCKS_PER_STEP, _BLOCK_WORDS, _SHARED_NEGATIVES = 128, 32, 16
_CONTEXT_WORDS, _NEGATIVES = 6, 5
_TOKEN_BUDGET, _MOST_EPOCHS = 36_000_000, 20
_SENTENCES_IN_MEMORY = 2**21
_SUBSAMPLING, _RATE = 1e-4, 0.15

type Embedding = tuple[Float[Array, "V E"], Float[Array, " V"]]
"""Vectors, and their sums of squared gradients."""


def _loss(centres: Array, others: Array, sentences: Int[Array, "blocks block"]) -> Array:
    """All pairs in a block of text are scored in one product, and share the negative samples that follow it."""
    scores = jnp.einsum("bie,bje->bij", centres, others)
    distances = np.abs(np.arange(_BLOCK_WORDS)[:, None] - np.arange(_BLOCK_WORDS))
    nearness = (np.maximum(1 - (distances - 1) / _CONTEXT_WORDS, 0) * (distances > 0)).astype(np.float32)
    weights = jnp.where(sentences[:, :, None] == sentences[:, None], nearness[None], 0)
    negatives = (
        weights.sum(-1, keepdims=True) * _NEGATIVES / _SHARED_NEGATIVES * jax.nn.softplus(scores[..., _BLOCK_WORDS:])
    )
    return (weights * jax.nn.softplus(-scores[..., :_BLOCK_WORDS])).sum() + negatives.sum()


@functools.partial(jax.jit, donate_argnums=(0, 1))
def _step(
    centres: Embedding, others: Embedding, words: Array, sentences: Array, samples: Array
) -> tuple[Embedding, Embedding]:
    both = jnp.concatenate([words, samples], axis=-1)
    d_centres, d_others = jax.grad(_loss, (0, 1))(centres[0][words], others[0][both], sentences)
    return row_adagrad(*centres, words, d_centres, _RATE), row_adagrad(*others, both, d_others, _RATE)


def _text(prepared: Prepared) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The training text, in pieces: each word's row and its sentence."""
    of_questions = token_counts(prepared, prepared.sentences("questions"))
    lengths, start = np.append(prepared.array("sentence_lengths"), of_questions), 0
    for piece in np.array_split(lengths, len(lengths) // _SENTENCES_IN_MEMORY + 1):
        sentences = np.repeat(np.arange(len(piece), dtype=np.int32), piece)
        yield prepared.vocabulary.vector_rows(prepared.array("tokens")[start : start + len(sentences)]), sentences
        start += len(sentences)


def skip_gram(prepared: Prepared, size: int) -> np.ndarray:
    """A vector for each word that has one. They count as prepared data, so no training seed changes them."""
    random, rows = np.random.default_rng(0), prepared.vocabulary.stored.vectors
    counts = sum((np.bincount(words, minlength=rows) for words, _ in _text(prepared)), np.zeros(rows))
    total = int(counts.sum())
    keep = np.sqrt(max(_SUBSAMPLING * total, 100) / np.maximum(counts, 1)).astype(np.float32)
    noise = random.choice(rows, 2**20, p=counts**0.75 / (counts**0.75).sum()).astype(np.int32)
    centres = jnp.asarray(random.normal(0, 0.01, (rows, size)), jnp.float32), jnp.zeros(rows, jnp.float32)
    others = jnp.asarray(random.normal(0, 0.01, (rows, size)), jnp.float32), jnp.zeros(rows, jnp.float32)
    epochs = int(np.clip(round(_TOKEN_BUDGET / total), 1, _MOST_EPOCHS))
    with progress("word vectors", epochs * total, "words") as advance:
        for words, sentences in (piece for _ in range(epochs) for piece in _text(prepared)):
            kept = (random.random(len(words), np.float32) < keep[words]).nonzero()[0]
            steps = -(-len(kept) // (_BLOCKS_PER_STEP * _BLOCK_WORDS))
            blocks = random.permutation(np.resize(kept, (steps * _BLOCKS_PER_STEP, _BLOCK_WORDS)))
            for places in blocks.reshape(steps, _BLOCKS_PER_STEP, _BLOCK_WORDS):
                samples = random.choice(noise, (_BLOCKS_PER_STEP, _SHARED_NEGATIVES))
                centres, others = _step(centres, others, words[places], sentences[places], samples)
                advance(len(words) / steps)
    vectors = np.asarray(centres[0])
    return vectors - vectors.mean(0)
