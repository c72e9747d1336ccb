"""The training loss."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float, Int

from casejax.model.batch import Examples
from casejax.model.channels import Tables
from casejax.model.fusion import Params, add_evidence, encode_states, experts
from casejax.model.layers import dropout

_INPUT_DROPOUT = 0.4
"""The rate on word vectors, as a share of the rate on states."""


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
            lambda x, tokens: dropout(x, tokens, 2 * seed, _INPUT_DROPOUT * rate), vectors[name], text.tokens
        )
        for name, text in batch.texts.items()
    }
    h = dropout(
        encode_states(params, batch, vectors, dtype), examples.names, 2 * seed + 1, rate if params.output else 0
    )
    # Each expert is fused and scored alone. Under one joint loss the quicker learner starves the other.
    opinions = experts(params, batch, h, dtype)
    fused = [add_evidence(params, tables, batch, h, logits) for logits in opinions]
    return sum(cross_entropy(logits, examples.answers, examples.weights) for logits in fused) / jnp.float32(len(fused))


@jax.custom_vjp
def cross_entropy(logits: Float[Array, "Q A"], answers: Int[Array, " Q"], weights: Float[Array, " Q"]) -> Array:
    """Its gradient is written out, as autodiff's makes twice as many passes over the logits."""
    return _forward(logits, answers, weights)[0]


def _forward(logits: Array, answers: Array, weights: Array) -> tuple[Array, tuple]:
    top = logits.max(-1, keepdims=True)
    odds = jnp.exp(logits - top)
    total, right = odds.sum(-1, keepdims=True), jnp.take_along_axis(logits, answers[:, None], -1)
    return (weights[:, None] * (jnp.log(total) + top - right)).sum(), (odds, total, answers, weights)


def _backward(saved: tuple, cotangent: Array) -> tuple[Array, None, None]:
    odds, total, answers, weights = saved
    scale = cotangent * weights[:, None]
    is_right = jnp.arange(odds.shape[-1])[None] == answers[:, None]
    return odds * (scale / total) - jnp.where(is_right, scale, 0), None, None


cross_entropy.defvjp(_forward, _backward)
