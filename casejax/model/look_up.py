"""A table's evidence for each answer, on the device."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from casejax.model.layers import matmul
from casejax.model.runs import add_runs
from casejax.model.tables import Form, Own, Table, add_at, row_totals, take

_ROWS_IN_CACHE = 128


def look_up(
    table: Table,
    rows: Int[Array, "Q K"],
    weights: Float[Array, "Q K"],
    form: Form,
    onto: Float[Array, "Q A"],
    own: Own | None = None,
    smoothing: float = 0.0,
) -> Float[Array, "Q A"]:
    """`onto` plus the sum over keys k of weights[k] * form(row k / (its total + smoothing)).

    The result is what it would be if `own` had never been counted.
    """
    scales = 1 / jnp.maximum(row_totals(table, rows, own) + smoothing, 1e-9)
    if len(table.dense) > 1:
        dense_rows = take(table.dense_rows, rows)
        onto += _sum_dense_rows(form, weights, table.dense, dense_rows, scales, table.rarity)
        if own:
            counts = take(table.dense, (dense_rows[..., None], own.answers[:, None]))
            rarity, rest = take(table.rarity, own.answers[:, None]), jnp.maximum(counts - own.counts, 0)
            with_own, without = (form(n * scales[..., None], rarity) for n in (counts, rest))
            changes = (weights[..., None] * (without - with_own)).sum(1)
            onto = jax.vmap(add_at)(onto, own.answers, changes)
    return add_runs(form, onto, weights, table, rows, scales, own)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum_dense_rows(form: Form, weights: Array, dense: Array, rows: Array, scales: Array, rarity: Array) -> Array:
    """Written key by key, the sum fuses into one pass, and no [Q, K, A] array is ever stored."""
    total = jnp.zeros((len(rows), len(rarity)))
    for k in range(rows.shape[1]):
        total += weights[:, k, None] * form(take(dense, rows[:, k]) * scales[:, k, None], rarity[None])
    return total


def _sum_dense_rows_backward(form: Form, saved: tuple, cotangent: Float[Array, "Q A"]) -> tuple:
    """Autodiff would keep every row's evidence. It is cheaper to look it up again."""
    dense, rows, scales, rarity, cotangent = map(jnp.asarray, (*saved, cotangent))

    def gradient(rows: Array, scales: Array, cotangent: Array) -> Array:
        evidence = form(take(dense, rows) * scales[..., None], jnp.expand_dims(rarity, range(rows.ndim)))
        return matmul(evidence * cotangent, jnp.ones_like(rarity))  # XLA's CPU backend sums faster this way

    def of_heavy_rows() -> Float[Array, "Q K"]:
        """Most keys have no dense row. A loop takes those that do, as many at a time as fit in the cache."""
        heavy = jnp.nonzero(rows.ravel(), size=rows.size + _ROWS_IN_CACHE, fill_value=rows.size)[0]

        def step(number: Array, gradients: Array) -> Array:
            keys = jnp.divmod(
                jax.lax.dynamic_slice_in_dim(heavy, number * _ROWS_IN_CACHE, _ROWS_IN_CACHE), rows.shape[1]
            )
            row, scale = (x.at[keys].get(mode="clip") for x in (rows, scales))
            found = gradient(row, scale, cotangent.at[keys[0]].get(mode="clip"))
            return gradients.at[keys].set(found, mode="drop")

        return jax.lax.fori_loop(0, -(-jnp.count_nonzero(rows) // _ROWS_IN_CACHE), step, jnp.zeros_like(scales))

    d_weights = jax.lax.platform_dependent(
        cpu=of_heavy_rows, default=lambda: gradient(rows, scales, cotangent[:, None])
    )
    return d_weights, None, None, None, None


_sum_dense_rows.defvjp(
    lambda form, weights, *rest: (_sum_dense_rows(form, weights, *rest), rest), _sum_dense_rows_backward
)
