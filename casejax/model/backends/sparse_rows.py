"""Reading the compressed sparse rows of a `Table`.

The plain form, and an accelerator's, reads as many blocks of cells for every row as the widest row needs. Most rows are
far shorter, so a CPU loops over only the blocks that they have. The gated model's bulk prediction gains 25%.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from casejax.model import backends
from casejax.model.backends.indexing import add_at, take
from casejax.model.batch import LeaveOneOut

if TYPE_CHECKING:
    from casejax.model.sparse import Query, Table, Transform

_BLOCK = 16
_BLOCKS_PER_QUESTION, _BLOCKS_IN_CACHE = 64, 2048


def in_blocks(cells: np.ndarray, width: int) -> np.ndarray:
    """With padding that lets the last row be read at full width."""
    block = min(width, _BLOCK)
    size = len(cells) + width + block
    return np.pad(cells, (0, size - len(cells) + -size % block)).reshape(-1, block)


def dense_cells_per_count() -> int:
    """The memory that a table spends on dense rows. They leave it narrower, which matters less to a CPU."""
    return 2 if jax.default_backend() == "cpu" else 6


def add_at_full_width(transform: "Transform", onto: Array, weights: Array, table: "Table", query: "Query") -> Array:
    answers, values = _full_width(transform, table, query)
    return jax.vmap(add_at)(onto, answers, weights[..., None, None] * values.astype(weights.dtype))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def add(
    transform: "Transform", onto: Float[Array, "Q A"], weights: Float[Array, "Q K"], table: "Table", query: "Query"
) -> Float[Array, "Q A"]:
    """`onto` plus the weighted sum of the sparse rows, as `add_at_full_width` gives it."""

    def add_blocks(flat: Array, keys: Array, cells: Array, values: Array) -> Array:
        weighted = take(weights.ravel(), keys)[:, None] * values.astype(weights.dtype)
        # A CPU scatters twice as fast with one index as with two.
        return add_at(flat.ravel(), cells.ravel(), weighted.ravel()).reshape(flat.shape)

    plain = functools.partial(add_at_full_width, transform, onto, weights, table, query)
    if not _loop_pays(table, onto):
        return plain()
    return backends.by_platform(cpu=lambda: _fold_blocks(add_blocks, onto, transform, table, query), accelerator=plain)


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
        return (jax.vmap(take)(cotangent, answers) * values).sum((-2, -1))

    def add_blocks(gradients: Array, keys: Array, cells: Array, values: Array) -> Array:
        return add_at(gradients, keys, (take(cotangent.ravel(), cells) * values).sum(-1))

    def in_a_loop() -> Array:
        zeros = jnp.zeros(query.rows.size, cotangent.dtype)
        return _fold_blocks(add_blocks, zeros, transform, table, query).reshape(query.rows.shape)

    return backends.by_platform(cpu=in_a_loop, accelerator=plain) if _loop_pays(table, cotangent) else plain()


def _loop_pays(table: "Table", logits: Array) -> bool:
    """Not if every row fits in a block. And the loop numbers the cells of the logits in 32 bits."""
    return table.width > _BLOCK and 0 < logits.size < 2**31


def _read_blocks(
    table: "Table", blocks: Array, starts: Array, stops: Array, left_out: LeaveOneOut | None
) -> tuple[Int[Array, "... block"], Float[Array, "... block"]]:
    """The answers and values in `blocks`. A cell's value is zero unless it lies from `starts` up to `stops`."""
    answers, values = take(table.answers, blocks), take(table.values, blocks)
    if left_out is not None:
        for m in range(left_out.answers.shape[-1]):
            values -= jnp.where(answers == left_out.answers[..., m, None], left_out.counts[..., m, None], 0)
    cells = blocks[..., None] * answers.shape[-1] + jax.lax.broadcasted_iota(blocks.dtype, answers.shape, blocks.ndim)
    is_inside = (cells >= starts[..., None]) & (cells < stops[..., None])
    return answers, jnp.where(is_inside, jnp.maximum(values, 0), 0)


def _full_width(
    transform: "Transform", table: "Table", query: "Query"
) -> tuple[Int[Array, "Q K blocks block"], Float[Array, "Q K blocks block"]]:
    block, left_out = table.answers.shape[1], query.left_out
    starts, stops = take(table.starts, query.rows)[..., None], take(table.starts, query.rows + 1)[..., None]
    most_blocks = (table.width + block - 2) // block + 1
    blocks = starts // block + jnp.arange(most_blocks, dtype=starts.dtype)[None, None]
    left_out = left_out and LeaveOneOut(left_out.answers[:, None, None], left_out.counts[:, :, None])
    answers, values = _read_blocks(table, blocks, starts, stops, left_out)
    return answers, transform(values * query.scales[..., None, None])


def _fold_blocks(
    visit: Callable[..., Array], carry: Array, transform: "Transform", table: "Table", query: "Query"
) -> Array:
    """Calls `visit(carry, keys, cells, values)` on each group of blocks. Keys and cells are flat: [Q K] and [Q A]."""
    rows, scales, left_out = query
    starts, stops = take(table.starts, rows.ravel()), take(table.starts, rows.ravel() + 1)
    block = table.answers.shape[1]
    block_stops = -(-stops // block)
    blocks_up_to_key = jnp.cumsum(jnp.where(stops > starts, block_stops - starts // block, 0), dtype=jnp.int32)
    group = min(_BLOCKS_PER_QUESTION * len(rows), _BLOCKS_IN_CACHE)

    def step(number: Array, carry: Array) -> Array:
        visits = number.astype(jnp.int32) * group + jnp.arange(group, dtype=jnp.int32)
        keys = jnp.minimum(jnp.searchsorted(blocks_up_to_key, visits, "right", method="scan_unrolled"), rows.size - 1)
        questions = keys // rows.shape[1]
        # A visit beyond the last reads the block after the last key's row, none of whose cells are inside that row.
        blocks = take(block_stops, keys) + jnp.minimum(visits - take(blocks_up_to_key, keys), 0)
        of_blocks = left_out and LeaveOneOut(
            take(left_out.answers, questions), take(left_out.counts.reshape(rows.size, -1), keys)
        )
        answers, values = _read_blocks(table, blocks, take(starts, keys), take(stops, keys), of_blocks)
        values = transform(values * take(scales.ravel(), keys)[:, None])
        return visit(carry, keys, questions[:, None] * table.size + answers, values)

    return jax.lax.fori_loop(0, -(-blocks_up_to_key[-1] // group), step, carry)
