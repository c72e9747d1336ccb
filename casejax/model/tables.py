"""Sparse tables of counts over answers, and their look-up on the device."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from casejax.model.layers import matmul

Form = Callable[[Array, Array], Array]
"""From an answer's share of a row, and the answer's rarity, to evidence. Zero gives zero, so rows stay sparse."""

_DENSE_CELLS_PER_COUNT = 6
_ROWS_IN_CACHE = 128
_RARITY_POWER = 0.4


class Table(struct.PyTreeNode):
    """Raw counts, one row for each key; row 0 is empty. No row is ever cut.

    A row of at most `width` answers is a run of `answers` and `counts`. The few heavier ones are rows of `dense`.
    """

    starts: Int[Array, " rows+1"]
    answers: Int[Array, " cells"]
    counts: Float[Array, " cells"]
    dense_rows: Int[Array, " rows"]
    dense: Float[Array, "heavy A"]
    totals: Float[Array, " rows"]
    rarity: Float[Array, " A"]
    """P(answer) ** -0.4, over the whole table. A power of 0 would make evidence of shares, and 1 of lift."""
    width: int = struct.field(pytree_node=False)


def make_table(starts: np.ndarray, answers: np.ndarray, counts: np.ndarray, size: int) -> Table:
    """A table over `size` answers from compressed sparse rows. Its memory is proportional to the non-zero counts."""
    lengths = np.diff(starts)
    most_heavy = _DENSE_CELLS_PER_COUNT * len(counts) // size
    width = int(np.partition(lengths, -most_heavy - 1)[-most_heavy - 1]) if most_heavy < len(lengths) else 0
    width = max(width, 1)
    heavy = lengths > width
    dense_rows = (np.cumsum(heavy) * heavy).astype(np.int32)
    in_dense = np.repeat(heavy, lengths)
    dense = np.zeros((heavy.sum() + 1, size), np.float32)
    dense[np.repeat(dense_rows[heavy], lengths[heavy]), answers[in_dense]] = counts[in_dense]
    popularity = np.bincount(answers, counts, size) + 1
    arrays = (
        np.append(0, np.cumsum(lengths * ~heavy)).astype(np.int32),
        np.pad(answers[~in_dense].astype(np.int32), (0, width)),
        np.pad(counts[~in_dense].astype(np.float32), (0, width)),
        dense_rows,
        dense,
        np.diff(np.append(0, np.cumsum(counts, dtype=np.float64))[starts]).astype(np.float32),
        ((popularity.sum() / popularity) ** _RARITY_POWER).astype(np.float32),
    )
    return Table(*jax.device_put(arrays), width=width)  # type: ignore[misc]


class Own(NamedTuple):
    """Counts to take out of the rows looked up: `counts[q, k, m]` of `answers[q, m]`.

    An answer may be repeated as padding, with counts of zero after its first place.
    """

    answers: Int[Array, "Q M"]
    counts: Float[Array, "Q K M"]


def row_totals(table: Table, rows: Int[Array, "Q K"], own: Own | None = None) -> Float[Array, "Q K"]:
    totals = _take(table.totals, rows)
    return totals - own.counts.sum(-1) if own else totals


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
    dense_rows = _take(table.dense_rows, rows)

    def weighed(counts: Float[Array, "Q K cells"], answers: Array) -> Array:
        shares, rarity = jnp.maximum(counts, 0) * scales[..., None], _take(table.rarity, answers)
        return weights[..., None] * form(shares, rarity)

    starts, stops = _take(table.starts, rows), _take(table.starts, rows + 1)
    answers, counts = _runs(table.answers, starts, table.width), _runs(table.counts, starts, table.width)
    counts = jnp.where(jnp.arange(table.width)[None, None] < (stops - starts)[..., None], counts, 0)
    if own:
        counts -= _own_in_runs(own, answers, len(table.rarity))
    answers, values = (jax.lax.collapse(x, 1) for x in (answers, weighed(counts, answers)))
    if len(table.dense) > 1:
        onto += _sum_dense_rows(form, weights, table.dense, dense_rows, scales, table.rarity)
        if own:
            own_answers = jnp.broadcast_to(own.answers[:, None], own.counts.shape)
            counts = _take(table.dense, (dense_rows[..., None], own_answers))
            change = (weighed(counts - own.counts, own_answers) - weighed(counts, own_answers)).sum(1)
            answers, values = jnp.hstack([answers, own.answers]), jnp.hstack([values, change])
    return onto + _scattered(answers, values, len(table.rarity))


def _own_in_runs(own: Own, answers: Int[Array, "Q K width"], size: int) -> Float[Array, "Q K width"]:
    slots = own.answers.shape[-1]
    if slots == 1:
        return own.counts * (answers == own.answers[:, None])
    nowhere, places = jnp.full(size, slots, jnp.uint8), jnp.arange(slots, dtype=jnp.uint8)
    found = jax.vmap(lambda own, answers: _take(nowhere.at[own].min(places), answers))(own.answers, answers)
    return jnp.take_along_axis(jnp.pad(own.counts, ((0, 0), (0, 0), (0, 1))), found, -1, mode="promise_in_bounds")


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum_dense_rows(form: Form, weights: Array, dense: Array, rows: Array, scales: Array, rarity: Array) -> Array:
    """Written key by key, the sum fuses into one pass, and no [Q, K, A] array is ever stored."""
    total = jnp.zeros((len(rows), len(rarity)))
    for k in range(rows.shape[1]):
        total += weights[:, k, None] * form(_take(dense, rows[:, k]) * scales[:, k, None], rarity[None])
    return total


def _sum_dense_rows_backward(form: Form, saved: tuple, cotangent: Float[Array, "Q A"]) -> tuple:
    """Autodiff would keep every row's evidence. It is cheaper to look it up again."""
    dense, rows, scales, rarity, cotangent = map(jnp.asarray, (*saved, cotangent))

    def gradient(rows: Array, scales: Array, cotangent: Array) -> Array:
        evidence = form(_take(dense, rows) * scales[..., None], jnp.expand_dims(rarity, range(rows.ndim)))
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


def _scattered(answers: Int[Array, "Q cells"], values: Float[Array, "Q cells"], size: int) -> Float[Array, "Q A"]:
    def row(answers: Array, values: Array, size: int = size) -> Array:
        return jnp.zeros(size).at[answers].add(values, mode="promise_in_bounds", wrap_negative_indices=False)

    def flat(answers: Array, values: Array) -> Array:
        cells = answers + size * jnp.arange(len(answers))[:, None]
        return row(cells.ravel(), values.ravel(), len(answers) * size).reshape(-1, size)

    # A CPU is twice as fast with one index as with two; with two, sharded questions stay on their devices.
    cpu = flat if 0 < len(answers) * size < 2**31 else jax.vmap(row)
    return jax.lax.platform_dependent(answers, values, cpu=cpu, default=jax.vmap(row))


def _runs(array: Array, starts: Int[Array, "Q K"], width: int) -> Array:
    numbers = jax.lax.GatherDimensionNumbers(offset_dims=(2,), collapsed_slice_dims=(), start_index_map=(0,))
    return jax.lax.gather(array, starts[..., None], numbers, (width,), mode="promise_in_bounds")


def _take(array: Array, index: Array | tuple) -> Array:
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
