"""Reading the compressed sparse rows of a `Table`.

The plain form, and an accelerator's, reads every row at the table's full width. Most rows are far shorter, so a CPU
cuts them into chunks and loops over only the chunks that exist. GAIN_chunks
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from casejax.model import backends
from casejax.model.backends.indexing import add_at, take
from casejax.model.batch import LeaveOneOut

if TYPE_CHECKING:
    from casejax.model.sparse import Query, Table, Transform

_CHUNK = 16
_CHUNKS_PER_QUESTION, _CHUNKS_IN_CACHE = 64, 2048


def dense_cells_per_count() -> int:
    """The memory that a table spends on dense rows. They leave it narrower, which chunks make less valuable."""
    return 2 if jax.default_backend() == "cpu" else 6


def add_at_full_width(transform: "Transform", onto: Array, weights: Array, table: "Table", query: "Query") -> Array:
    answers, values = _full_width(transform, table, query)
    return jax.vmap(add_at)(onto, answers, weights[..., None] * values.astype(weights.dtype))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def add(
    transform: "Transform", onto: Float[Array, "Q A"], weights: Float[Array, "Q K"], table: "Table", query: "Query"
) -> Float[Array, "Q A"]:
    """`add_at_full_width`."""

    def add_chunks(flat: Array, keys: Array, cells: Array, values: Array) -> Array:
        weighted = take(weights.ravel(), keys)[:, None] * values.astype(weights.dtype)
        # A CPU scatters twice as fast with one index as with two.
        return add_at(flat.ravel(), cells.ravel(), weighted.ravel()).reshape(flat.shape)

    plain = functools.partial(add_at_full_width, transform, onto, weights, table, query)
    if not _chunks_pay(table, onto):
        return plain()
    return backends.by_platform(cpu=lambda: _fold_chunks(add_chunks, onto, transform, table, query), accelerator=plain)


@add.defjvp
def _add_jvp(transform: "Transform", primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """The sum is linear in `onto` and `weights`. Their tangents take the plain form, which JAX can transpose."""
    _, _, table, query = primals
    return add(transform, *primals), add_at_full_width(transform, tangents[0], tangents[1], table, query)


def weight_gradient(
    transform: "Transform", cotangent: Float[Array, "Q A"], table: "Table", query: "Query"
) -> Float[Array, "Q K"]:
    """The gradient of `add` in its weights, for the train step."""

    def plain() -> Array:
        answers, values = _full_width(transform, table, query)
        return (jax.vmap(take)(cotangent, answers) * values).sum(-1)

    def add_chunks(gradients: Array, keys: Array, cells: Array, values: Array) -> Array:
        return add_at(gradients, keys, (take(cotangent.ravel(), cells) * values).sum(-1))

    def in_chunks() -> Array:
        zeros = jnp.zeros(query.rows.size, cotangent.dtype)
        return _fold_chunks(add_chunks, zeros, transform, table, query).reshape(query.rows.shape)

    return backends.by_platform(cpu=in_chunks, accelerator=plain) if _chunks_pay(table, cotangent) else plain()


def _chunks_pay(table: "Table", logits: Array) -> bool:
    """Their cells are numbered in 32 bits."""
    return table.width > _CHUNK and 0 < logits.size < 2**31


def _read_cells(
    table: "Table", starts: Array, stops: Array, left_out: LeaveOneOut | None, width: int
) -> tuple[Int[Array, "... width"], Float[Array, "... width"]]:
    """The answers and values of `width` cells from each of `starts`. From `stops` on, the values are zero."""
    numbers = jax.lax.GatherDimensionNumbers(offset_dims=(starts.ndim,), collapsed_slice_dims=(), start_index_map=(0,))
    answers, values = (
        jax.lax.gather(cells, starts[..., None], numbers, (width,), mode="promise_in_bounds")
        for cells in (table.answers, table.values)
    )
    if left_out is not None:
        for m in range(left_out.answers.shape[-1]):
            values -= jnp.where(answers == left_out.answers[..., m, None], left_out.counts[..., m, None], 0)
    is_inside = jax.lax.broadcasted_iota(starts.dtype, answers.shape, starts.ndim) < (stops - starts)[..., None]
    return answers, jnp.where(is_inside, jnp.maximum(values, 0), 0)


def _full_width(
    transform: "Transform", table: "Table", query: "Query"
) -> tuple[Int[Array, "Q K width"], Float[Array, "Q K width"]]:
    left_out = query.left_out and query.left_out._replace(answers=query.left_out.answers[:, None])
    starts, stops = take(table.starts, query.rows), take(table.starts, query.rows + 1)
    answers, values = _read_cells(table, starts, stops, left_out, table.width)
    return answers, transform(values * query.scales[..., None])


def _fold_chunks(
    visit: Callable[..., Array], carry: Array, transform: "Transform", table: "Table", query: "Query"
) -> Array:
    """Calls `visit(carry, keys, cells, values)` on each block of chunks. Keys and cells are flat: [Q K] and [Q A]."""
    rows, scales, left_out = query
    starts, stops = take(table.starts, rows.ravel()), take(table.starts, rows.ravel() + 1)
    chunks_up_to_key = jnp.cumsum(-((starts - stops) // _CHUNK), dtype=jnp.int32)
    block = min(_CHUNKS_PER_QUESTION * len(rows), _CHUNKS_IN_CACHE)

    def step(number: Array, carry: Array) -> Array:
        chunks = number.astype(jnp.int32) * block + jnp.arange(block, dtype=jnp.int32)
        keys = jnp.minimum(jnp.searchsorted(chunks_up_to_key, chunks, "right", method="scan_unrolled"), rows.size - 1)
        questions, stop = keys // rows.shape[1], take(stops, keys)
        place_in_row = chunks - jnp.where(keys > 0, take(chunks_up_to_key, jnp.maximum(keys - 1, 0)), 0)
        start = jnp.minimum(take(starts, keys) + _CHUNK * place_in_row, stop)
        of_chunks = left_out and LeaveOneOut(
            take(left_out.answers, questions), take(left_out.counts.reshape(rows.size, -1), keys)
        )
        answers, values = _read_cells(table, start, stop, of_chunks, _CHUNK)
        values = transform(values * take(scales.ravel(), keys)[:, None])
        return visit(carry, keys, questions[:, None] * table.size + answers, values)

    return jax.lax.fori_loop(0, -(-chunks_up_to_key[-1] // block), step, carry)
