"""The training loss."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int

from casejax.knob import K
from casejax.model.batch import Examples
from casejax.model.channels import Tables
from casejax.model.fusion import Params, encode_states, fuse
from casejax.model.layers import dropout


def cloze_loss(
    params: Params,
    vectors: dict,
    tables: Tables,
    examples: Examples,
    seed: ArrayLike = 0,
    *,
    rate: float = 0.0,
    dtype: DTypeLike = jnp.float32,
) -> Float[Array, ""]:
    """The weighted sum of -log P(answer), with dropout at `rate`. `vectors` come from `embed`."""
    batch = examples.batch
    vectors = {
        name: jax.tree.map(
            lambda x, tokens: dropout(x, tokens, 2 * seed, rate * K("indrop", 0.4)), vectors[name], text.tokens
        )
        for name, text in batch.texts.items()
    }
    h = dropout(
        encode_states(params, batch, vectors, dtype), examples.names, 2 * seed + 1, rate if params.output else 0
    )
    return cross_entropy(fuse(params, tables, batch, h, dtype), examples.answers, examples.weights)


def cross_entropy(logits: Float[Array, "Q A"], answers: Int[Array, " Q"], weights: Float[Array, " Q"]) -> Array:
    right = jnp.where(jnp.arange(logits.shape[-1])[None] == answers[:, None], logits, 0).sum(-1)
    return (weights * (jax.nn.logsumexp(logits, axis=-1) - right)).sum()
