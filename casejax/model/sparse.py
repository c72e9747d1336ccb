"""Sparse tables of counts over answers, and the weighted sum of their rows."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int
from numpy.typing import ArrayLike

from casejax.errors import InputError
from casejax.model import backends
from casejax.model.backends import sparse_rows
from casejax.model.backends.indexing import set_at, take
from casejax.model.batch import PADDING, LeaveOneOut

_KEYS_AT_ONCE = 4


def _unchanged(shares: Array) -> Array:
    return shares


class Query(NamedTuple):
    """Which rows each question reads, and what is done to their values first: scales * (values - left_out)."""

    rows: Int[Array, "Q K"]
    scales: Float[Array, "Q K"]
    left_out: LeaveOneOut | None


type Transform = Callable[[Array], Array]
"""Applied to each scaled value. It must give zero for zero, so that rows stay sparse."""


class Table(struct.PyTreeNode):
    """One row of values for each key; row 0 is empty. No row is ever cut.

    Rows of at most `width` answers are compressed sparse rows. The few longer ones are rows of `dense`.
    """

    starts: Int[Array, " rows+1"]
    answers: Int[Array, "blocks block"]
    values: Float[Array, "blocks block"]
    """The cells of the sparse rows, end to end. They are read in whole blocks, which a TPU gathers quickly."""
    dense_rows: Int[Array, " rows"]
    """Each row's place in `dense`, whose own row 0 is empty."""
    dense: Float[Array, "long A"]
    totals: Float[Array, " rows"]
    """The sum of each row's counts."""
    width: int = struct.field(pytree_node=False)

    @property
    def size(self) -> int:
        """The number of answers."""
        return self.dense.shape[1]

    def valid_rows(self, rows: Int[Array, "Q K"]) -> Int[Array, "Q K"]:
        """With the empty row in place of any that the table does not have."""
        rows = jnp.asarray(rows)
        return jnp.where((rows >= 0) & (rows < len(self.totals)), rows, PADDING).astype(jnp.int32)

    def dense_sum(self, transform: Transform, weights: Float[Array, "Q K"], query: Query) -> Float[Array, "Q A"]:
        """The dense rows' part of `add_rows`. It goes key by key, so that there is no [Q, K, A] array."""

        def add_key(total: Array, key: tuple[Array, Array, Array]) -> tuple[Array, None]:
            weights, rows, scales = key
            values = transform(take(self.dense, rows) * scales[:, None])
            return total + weights[:, None] * values.astype(weights.dtype), None

        def add_keys(unroll: int) -> Array:
            keys = weights.T, take(self.dense_rows, query.rows).T, query.scales.T
            return jax.lax.scan(add_key, jnp.zeros((len(weights), self.size), weights.dtype), keys, unroll=unroll)[0]

        # XLA's CPU backend fuses all the keys into one pass. Elsewhere that is not relied on.
        return backends.by_platform(cpu=lambda: add_keys(True), accelerator=lambda: add_keys(_KEYS_AT_ONCE))

    def add_sparse(
        self, transform: Transform, onto: Float[Array, "Q A"], weights: Float[Array, "Q K"], query: Query
    ) -> Float[Array, "Q A"]:
        """The sparse rows' part of `add_rows`."""
        return sparse_rows.add(transform, onto, weights, self, query)


def make_table(starts: ArrayLike, answers: ArrayLike, counts: ArrayLike, size: int) -> Table:
    """A table over `size` answers, from compressed sparse rows as SciPy keeps them (indptr, indices, data).

    Row 0 stands for padding, so it must be empty. Memory is proportional to the number of counts.

    >>> make_table(starts=[0, 0, 2], answers=[0, 2], counts=[3, 1], size=3).totals
    Array([0., 4.], dtype=float32)
    """
    starts, answers, counts = np.asarray(starts, np.int64), np.asarray(answers, np.int64), np.asarray(counts)
    lengths = np.diff(starts)
    if len(starts) < 2 or starts[0] or (lengths < 0).any() or not starts[-1] == len(answers) == len(counts):
        raise InputError("starts must rise from 0 to the number of answers, and counts must be as many as those")
    if lengths[0]:
        raise InputError("row 0 of a table stands for padding and must be empty: number your tags from 1")
    if not ((answers >= 0) & (answers < size) & (counts >= 0) & np.isfinite(counts)).all():
        raise InputError(f"answers must be from 0 to {size - 1}, and counts finite and not negative")
    cells, places = np.unique(np.repeat(np.arange(len(lengths)), lengths) * size + answers, return_inverse=True)
    summed = np.bincount(places, counts, len(cells))
    starts = cells.searchsorted(np.arange(len(starts)) * size)
    return lay_out_table(starts, cells % size, summed, sum_rows(starts, summed), size)


def sum_rows(starts: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The total of each compressed sparse row."""
    has_cells = np.diff(starts) > 0
    totals = np.zeros(len(has_cells), np.float32)
    totals[has_cells] = np.add.reduceat(cells, starts[:-1][has_cells], dtype=np.float64)
    return totals


def lay_out_table(starts: np.ndarray, answers: np.ndarray, values: np.ndarray, totals: np.ndarray, size: int) -> Table:
    """As `make_table`, with no checks, and with each row's total given: the cells' `values` need not be its counts."""
    lengths = np.diff(starts)
    # The longest rows are stored dense, as many as the memory budget allows. `width` is the longest of the rest.
    most_dense = sparse_rows.dense_cells_per_count() * len(values) // size
    width = int(np.partition(lengths, -most_dense - 1)[-most_dense - 1]) if most_dense < len(lengths) else 0
    width = max(width, 1)
    is_long = lengths > width
    dense_rows = (np.cumsum(is_long) * is_long).astype(np.int32)
    in_dense = np.repeat(is_long, lengths)
    dense = np.zeros((is_long.sum() + 1, size), np.float32)
    dense[np.repeat(dense_rows[is_long], lengths[is_long]), answers[in_dense]] = values[in_dense]
    arrays = {
        "starts": np.append(0, np.cumsum(lengths * ~is_long)).astype(np.int32),
        "answers": sparse_rows.in_blocks(answers[~in_dense].astype(np.int32, copy=False), width),
        "values": sparse_rows.in_blocks(values[~in_dense].astype(np.float32, copy=False), width),
        "dense_rows": dense_rows,
        "dense": dense,
        "totals": totals,
    }
    return Table(**jax.device_put(arrays), width=width)


def row_totals(table: Table, rows: Int[Array, "Q K"], left_out: LeaveOneOut | None = None) -> Float[Array, "Q K"]:
    """#(c) for each row."""
    totals = take(table.totals, rows)
    return totals if left_out is None else totals - left_out.counts.astype(totals.dtype).sum(-1)


def add_rows(
    onto: Float[Array, "Q A"],
    weights: Float[Array, "Q K"],
    table: Table,
    rows: Int[Array, "Q K"],
    divisors: Float[Array, "Q K"],
    left_out: LeaveOneOut | None = None,
    transform: Transform = _unchanged,
) -> Float[Array, "Q A"]:
    """`onto` plus the sum over keys k of weights[k] * transform((row k - left_out[k]) / divisors[k])."""
    if left_out is not None:
        left_out = left_out._replace(counts=left_out.counts.astype(table.values.dtype))
    query = Query(rows, 1 / jnp.maximum(divisors, 1e-9), left_out)
    if len(table.dense) > 1:
        total = onto + table.dense_sum(transform, weights, query)
        if left_out is not None:
            # Dense rows were summed whole, so the few cells that lose a count are summed again. Subtracting that count
            # instead would leave a rounding error in the right answer's cell alone, for a logarithm to magnify.
            values = take(table.dense, (take(table.dense_rows, rows)[..., None], left_out.answers[:, None]))
            remaining = transform(jnp.maximum(values - left_out.counts, 0) * query.scales[..., None])
            cells = jax.vmap(take)(onto, left_out.answers) + (weights[..., None] * remaining).sum(1)
            total = jax.vmap(set_at)(total, left_out.answers, cells, left_out.counts.any(1))
        onto = total
    return table.add_sparse(transform, onto, weights, query)


def tag_counts(table: Table, tags: Int[Array, "Q K"], left_out: LeaveOneOut | None = None) -> Float[Array, "Q K A"]:
    """#(a, c) for each of a question's tags, as a dense array: the plain way to write a prior of your own.

    >>> tag_counts(make_table(starts=[0, 0, 2], answers=[0, 2], counts=[3, 1], size=3), jnp.array([[1, 0]])).tolist()
    [[[3.0, 0.0, 1.0], [0.0, 0.0, 0.0]]]
    """
    questions, keys = tags.shape
    if left_out is not None:
        answers = jnp.repeat(left_out.answers, keys, axis=0)
        left_out = LeaveOneOut(answers, left_out.counts.reshape(questions * keys, 1, -1))
    rows = table.valid_rows(tags).reshape(questions * keys, 1)
    zeros, ones = jnp.zeros((len(rows), table.size), jnp.float32), jnp.ones(rows.shape, jnp.float32)
    return add_rows(zeros, ones, table, rows, ones, left_out).reshape(questions, keys, table.size)


@dataclasses.dataclass(frozen=True)
class Channel:
    """A source of evidence: which of a question's keys to look up, and in which table."""

    name: str
    keys: str
    table: str

    @property
    def stack(self) -> str:
        """Tables whose rows are of like length are stacked into one, so that one look-up serves all their channels."""
        return "matches" if self.table in ("spelling.same", "spelling.letters") else "counts"


class Tables(struct.PyTreeNode):
    """All of a system's counts, on the device."""

    stacks: dict[str, Table]
    answer_weights: Float[Array, "C A"]
    """What each channel's counts were multiplied by to give its table's values; see `gated.answer_weights`."""
    channels: tuple[Channel, ...] = struct.field(pytree_node=False)
