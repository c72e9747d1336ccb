"""The best few of many logits."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_BLOCK = 32


def top_k(logits: Float[Array, "Q A"], k: int) -> tuple[Float[Array, "Q k"], Int[Array, "Q k"]]:
    """`lax.top_k`, in two rounds: the k best lie in the k blocks with the highest maxima.

    Bulk prediction gains 5%.
    """
    questions, answers = logits.shape
    if questions == 1 or answers < 8 * k * _BLOCK:
        return top_k_in_one_round(logits, k)
    blocks = jnp.pad(logits, ((0, 0), (0, -answers % _BLOCK)), constant_values=-jnp.inf).reshape(questions, -1, _BLOCK)
    starts = _BLOCK * jnp.sort(top_k_in_one_round(blocks.max(-1), k)[1])
    chosen = (starts[..., None] + jnp.arange(_BLOCK, dtype=starts.dtype)[None, None]).reshape(questions, -1)
    # Taken from `blocks`, they would have XLA pad the logits a second time.
    values, places = top_k_in_one_round(jnp.take_along_axis(logits, chosen, 1, mode="fill", fill_value=-jnp.inf), k)
    return values, jnp.take_along_axis(chosen, places, 1)


def top_k_in_one_round(values: Array, k: int) -> tuple[Array, Array]:
    # Without the barrier XLA folds a later slice into this one, fails to recognise it, and sorts the whole row.
    # One barrier for the pair crashes its compiler under `shard_map`.
    best, places = map(jax.lax.optimization_barrier, jax.lax.top_k(values, k))
    return best, places
