"""Sparse tables of counts over answers, and their look-up on the device."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

Form = Callable[[Array, Array, Array], Array]
"""(count, its row's total, its answer's rarity) to evidence. Zero must give zero, so that rows stay sparse."""

_DENSE_CELLS_PER_COUNT = 8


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
    """1 / P(answer), over the whole table."""
    width: int = struct.field(pytree_node=False)


def make_table(starts: np.ndarray, answers: np.ndarray, counts: np.ndarray, size: int) -> Table:
    """A table over `size` answers from compressed sparse rows. Its memory is proportional to the non-zero counts."""
    lengths = np.diff(starts)
    most_heavy = _DENSE_CELLS_PER_COUNT * len(counts) // size
    width = int(np.partition(lengths, -most_heavy - 1)[-most_heavy - 1]) if most_heavy < len(lengths) else 0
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
        (popularity.sum() / popularity).astype(np.float32),
    )
    return Table(*jax.device_put(arrays), width=width)  # type: ignore[misc]


class Own(NamedTuple):
    """Counts to take out of the rows looked up: `counts[q, k, m]` of `answers[q, m]`, which are distinct."""

    answers: Int[Array, "Q M"]
    counts: Float[Array, "Q K M"]
    places: Int[Array, "Q A"]
    """Each answer's m, or M."""


class Evidence(NamedTuple):
    """A [Q, A] array as a dense part plus scattered values, so that many can be summed with one scatter."""

    dense: Float[Array, "Q A"]
    answers: Int[Array, "Q cells"]
    values: Float[Array, "Q cells"]

    def total(self) -> Float[Array, "Q A"]:
        add = jax.vmap(lambda row, answers, values: row.at[answers].add(values, mode="promise_in_bounds"))
        return add(self.dense, self.answers, self.values)


def row_totals(table: Table, rows: Int[Array, "Q K"], own: Own | None = None) -> Float[Array, "Q K"]:
    totals = _take(table.totals, rows)
    return totals - own.counts.sum(-1) if own else totals


def look_up(
    table: Table, rows: Int[Array, "Q K"], weights: Float[Array, "Q K"], form: Form, own: Own | None = None
) -> Evidence:
    """The sum over keys k of weights[k] * form(row k), as if `own` had never been counted."""
    questions, keys = rows.shape
    totals, dense_rows = row_totals(table, rows, own)[..., None], _take(table.dense_rows, rows)
    weights = weights[..., None]

    dense = jnp.zeros((questions, len(table.rarity)))
    if len(table.dense) > 1:
        # Written key by key, the sum fuses into one pass and no [Q, K, A] array is ever stored.
        for k in range(keys):
            dense += weights[:, k] * form(_take(table.dense, dense_rows[:, k]), totals[:, k], table.rarity[None])

    starts, offsets = _take(table.starts, rows)[..., None], jnp.arange(table.width)[None, None]
    answers = _take(table.answers, starts + offsets)
    counts = jnp.where(
        starts + offsets < _take(table.starts, rows + 1)[..., None], _take(table.counts, starts + offsets), 0
    )
    if own:
        places = jax.vmap(_take)(own.places, answers).astype(jnp.int32)
        counts = jnp.maximum(counts - jnp.take_along_axis(own.counts, places, -1, mode="fill", fill_value=0), 0)
    values = form(counts, totals, _take(table.rarity, answers))

    if own and len(table.dense) > 1:
        own_answers = jnp.broadcast_to(own.answers[:, None], own.counts.shape)
        counted, rarity = _take(table.dense, (dense_rows[..., None], own_answers)), _take(table.rarity, own_answers)
        change = form(jnp.maximum(counted - own.counts, 0), totals, rarity) - form(counted, totals, rarity)
        answers, values = jnp.concatenate([answers, own_answers], -1), jnp.concatenate([values, change], -1)
    cells = questions, keys * answers.shape[-1]
    return Evidence(dense, answers.reshape(cells), (weights * values).reshape(cells))


def _take(array: Array, index: Array | tuple[Array, ...]) -> Array:
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
