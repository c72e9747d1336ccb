"""From logits to the best answers, and to the rank of the right one."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_BLOCK = 32


class Ranking(NamedTuple):
    answers: Int[Array, "Q k"]
    probabilities: Float[Array, "Q k"]
    ranks: Int[Array, " Q"] | None
    """From 1, in the order of `answers`: of equals, the earlier answer wins. 0 where the right answer is -1."""


def top_k(logits: Float[Array, "Q A"], k: int) -> tuple[Float[Array, "Q k"], Int[Array, "Q k"]]:
    """`lax.top_k`, several times faster on a CPU: the k best lie in the k blocks with the highest maxima."""
    questions, answers = logits.shape
    if questions == 1 or answers < 8 * k * _BLOCK:
        return _top_k(logits, k)
    blocks = jnp.pad(logits, ((0, 0), (0, -answers % _BLOCK)), constant_values=-jnp.inf).reshape(questions, -1, _BLOCK)
    starts = _BLOCK * jnp.sort(_top_k(blocks.max(-1), k)[1])
    # Taken from `blocks`, they would have XLA pad the logits a second time.
    chosen = (starts[..., None] + jnp.arange(_BLOCK)[None, None]).reshape(questions, -1)
    values, places = _top_k(jnp.take_along_axis(logits, chosen, 1, mode="fill", fill_value=-jnp.inf), k)
    return values, jnp.take_along_axis(chosen, places, 1)


def _top_k(values: Array, k: int) -> tuple[Array, Array]:
    # Without the barrier XLA folds a later slice into this one, fails to recognise it, and sorts the whole row.
    # One barrier for the pair crashes its compiler under `shard_map`.
    best, places = map(jax.lax.optimization_barrier, jax.lax.top_k(values, k))
    return best, places


def rank(
    logits: Float[Array, "Q A"],
    k: int,
    right: Int[Array, " Q"] | None = None,
    coolness: Callable[[Array], Float[Array, "Q 1"]] | None = None,
) -> Ranking:
    """`coolness` gives 1 / temperature from the logits less their maximum. It changes no order, so it comes last."""
    best, answers = top_k(logits, min(k, logits.shape[-1]))
    top = best[:, :1]
    scale = coolness(logits - top) if coolness else jnp.ones_like(top)
    top = jax.lax.optimization_barrier(top)  # or `logits - top` is shared between the two sums, and stored
    probabilities = jnp.exp((best - top) * scale) / jnp.exp((logits - top) * scale).sum(-1, keepdims=True)
    if right is None:
        return Ranking(answers, probabilities, None)
    own = jnp.take_along_axis(logits, right[:, None], -1)
    ahead = (logits > own) | ((logits == own) & (jnp.arange(logits.shape[-1])[None] < right[:, None]))
    return Ranking(answers, probabilities, jnp.where(right < 0, 0, 1 + ahead.sum(-1)))
