"""Sparse tables of counts over answers."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

Form = Callable[[Array, Array], Array]
"""From an answer's share of a row, and the answer's rarity, to evidence. Zero gives zero, so rows stay sparse."""

_DENSE_CELLS_PER_COUNT = {"cpu": 2, "other": 6}
"""More dense rows leave narrower runs. That is worth less where runs are read in pieces."""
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
    most_heavy = _DENSE_CELLS_PER_COUNT["cpu" if jax.default_backend() == "cpu" else "other"] * len(counts) // size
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
    totals = take(table.totals, rows)
    return totals - own.counts.sum(-1) if own else totals


def take(array: Array, index: Array | tuple) -> Array:
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(array: Array, places: Array, values: Array) -> Array:
    return jnp.asarray(array).at[places].add(values, mode="promise_in_bounds", wrap_negative_indices=False)
