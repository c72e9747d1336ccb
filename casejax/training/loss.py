"""The training loss: the cross-entropy of the fused logits, with dropout."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from casejax.model.batch import Batch, Examples
from casejax.model.case import LanguageModel
from casejax.model.layers import Dense
from casejax.model.params import embed
from casejax.model.sparse import Tables
from casejax.pretrained.experts import experts
from casejax.training.gradients import cross_entropy

_WORD_DROPOUT = 0.4
"""The rate on word vectors, as a share of the rate on states."""


def tokens_of(batch: Batch) -> dict[str, Any]:
    """The word numbers that each encoder reads."""
    return {name: inputs.tokens for name, inputs in batch.inputs.items()}


def word_vectors(params: LanguageModel, batch: Batch) -> dict[str, Any]:
    return embed(params.words, tokens_of(batch))


def states_from_vectors(params: LanguageModel, batch: Batch, vectors: dict[str, Any]) -> Float[Array, "Q D"]:
    """h, from a training batch and its `word_vectors`."""
    states = [
        network.states_from_vectors(batch.inputs[name], vectors[name]) for name, network in params.encoders.items()
    ]
    return jnp.concatenate(states, axis=-1) if states else params.states(batch)


def cloze_loss(
    params: LanguageModel,
    vectors: dict[str, Any],
    tables: Tables,
    examples: Examples,
    seed: ArrayLike = 0,
    dropout_rate: float = 0.0,
) -> Float[Array, ""]:
    """The weighted sum of -log P(answer). `vectors` are the batch's `word_vectors`."""
    batch = examples.batch
    vectors = jax.tree.map(
        lambda x, tokens: dropout(x, tokens, 2 * seed, _WORD_DROPOUT * dropout_rate), vectors, tokens_of(batch)
    )
    h = states_from_vectors(params, batch, vectors)
    if isinstance(params.output, Dense):  # otherwise h is the logits themselves, as a reader's is
        h = dropout(h, examples.ids, 2 * seed + 1, dropout_rate)
    first, *others = (expert.log_f(batch, h) for expert in experts(params))
    fused = params.fuse(tables, batch, h, first)
    # Fusing adds the same evidence to any log f, so the tables are looked up once for all experts.
    by_expert = [fused, *(fused - first + log_f for log_f in others)]
    return jnp.stack([cross_entropy(logits, examples.answers, examples.weights) for logits in by_expert]).mean()


def dropout(x: Float[Array, "*items D"], ids: Int[Array, " *items"], seed: ArrayLike, rate: float) -> Array:
    """Dropout whose mask is a hash of (seed, an item's id, unit), so neither packing nor sharding can change it."""
    if not rate:
        return x
    items = _hash(ids.astype(jnp.uint32) + _hash(jnp.asarray(seed, jnp.uint32)))
    noise = _hash(items[..., None] + jax.lax.broadcasted_iota(jnp.uint32, x.shape, x.ndim - 1))
    return jnp.where(noise >= jnp.uint32(rate * 2**32), x / (1 - rate), 0)


def _hash(bits: Array) -> Array:
    """MurmurHash3's finaliser."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
