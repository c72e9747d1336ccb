"""Evidence from the light rows of a table, which are runs of (answer, count).

An accelerator reads every run at the table's full width. Most are far shorter, so a CPU cuts them into pieces and
loops over just the pieces that exist.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from casejax.model.tables import Form, Own, Table, add_at, take

_PIECE = 16
_PIECES_PER_QUESTION, _PIECES_IN_CACHE = 64, 2048


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def add_runs(
    form: Form,
    onto: Float[Array, "Q A"],
    weights: Float[Array, "Q K"],
    table: Table,
    rows: Int[Array, "Q K"],
    scales: Float[Array, "Q K"],
    own: Own | None,
) -> Float[Array, "Q A"]:
    """`onto` plus the sum over keys k of weights[k] * form(scales[k] * (run k - own))."""

    def whole() -> Array:
        answers, evidence = _whole_runs(form, table, rows, scales, own)
        return jax.vmap(add_at)(onto, answers, weights[..., None] * evidence)

    def in_pieces() -> Array:
        def visit(logits: Array, keys: Array, cells: Array, evidence: Array) -> Array:
            values = take(weights.ravel(), keys)[:, None] * evidence
            # A CPU is twice as fast with one index as with two.
            return add_at(logits.ravel(), cells.ravel(), values.ravel()).reshape(logits.shape)

        return _fold_pieces(visit, onto, form, table, rows, scales, own)

    return jax.lax.platform_dependent(cpu=in_pieces if _pieces_pay(table, onto) else whole, default=whole)


def _backward(form: Form, saved: tuple, cotangent: Float[Array, "Q A"]) -> tuple:
    table, rows, scales, _ = saved

    def whole() -> Array:
        answers, evidence = _whole_runs(form, *saved)
        return (jax.vmap(take)(cotangent, answers) * evidence).sum(-1)

    def in_pieces() -> Array:
        def visit(gradients: Array, keys: Array, cells: Array, evidence: Array) -> Array:
            return add_at(gradients, keys, (take(cotangent.ravel(), cells) * evidence).sum(-1))

        return _fold_pieces(visit, jnp.zeros_like(scales).ravel(), form, *saved).reshape(rows.shape)

    d_weights = jax.lax.platform_dependent(cpu=in_pieces if _pieces_pay(table, cotangent) else whole, default=whole)
    return cotangent, d_weights, None, None, None, None


add_runs.defvjp(lambda form, onto, weights, *rest: (add_runs(form, onto, weights, *rest), rest), _backward)


def _pieces_pay(table: Table, logits: Array) -> bool:
    """Their cells are numbered in 32 bits."""
    return table.width > _PIECE and 0 < logits.size < 2**31


def _evidence(
    form: Form, table: Table, starts: Array, stops: Array, scales: Array, own: Own | None, width: int
) -> tuple[Int[Array, "... width"], Float[Array, "... width"]]:
    """The answers and evidence of `width` cells from each of `starts`. From `stops` on, the evidence is zero."""
    numbers = jax.lax.GatherDimensionNumbers(offset_dims=(starts.ndim,), collapsed_slice_dims=(), start_index_map=(0,))
    answers, counts = (
        jax.lax.gather(cells, starts[..., None], numbers, (width,), mode="promise_in_bounds")
        for cells in (table.answers, table.counts)
    )
    for slot in range(own.answers.shape[-1]) if own else ():
        counts -= jnp.where(answers == own.answers[..., slot, None], own.counts[..., slot, None], 0)  # type: ignore[union-attr]
    is_inside = jax.lax.broadcasted_iota(jnp.int32, answers.shape, starts.ndim) < (stops - starts)[..., None]
    return answers, form(
        jnp.where(is_inside, jnp.maximum(counts, 0), 0) * scales[..., None], take(table.rarity, answers)
    )


def _whole_runs(form: Form, table: Table, rows: Array, scales: Array, own: Own | None) -> tuple[Array, Array]:
    own = own and Own(own.answers[:, None], own.counts)
    return _evidence(form, table, take(table.starts, rows), take(table.starts, rows + 1), scales, own, table.width)


def _fold_pieces(
    visit: Callable[..., Array], carry: Array, form: Form, table: Table, rows: Array, scales: Array, own: Own | None
) -> Array:
    """Calls `visit(carry, keys, cells, evidence)` on each block of pieces. Keys and cells are flat: [Q K] and [Q A]."""
    starts, stops = take(table.starts, rows.ravel()), take(table.starts, rows.ravel() + 1)
    ends = jnp.cumsum(-((starts - stops) // _PIECE))
    block = min(_PIECES_PER_QUESTION * len(rows), _PIECES_IN_CACHE)

    def step(number: Array, carry: Array) -> Array:
        pieces = number * block + jnp.arange(block)
        keys = jnp.minimum(jnp.searchsorted(ends, pieces, "right", method="scan_unrolled"), rows.size - 1)
        questions, stop = keys // rows.shape[1], take(stops, keys)
        skipped = pieces - jnp.where(keys > 0, take(ends, jnp.maximum(keys - 1, 0)), 0)
        start = jnp.minimum(take(starts, keys) + _PIECE * skipped, stop)
        left_out = own and Own(take(own.answers, questions), take(own.counts.reshape(rows.size, -1), keys))
        answers, evidence = _evidence(form, table, start, stop, take(scales.ravel(), keys), left_out, _PIECE)
        return visit(carry, keys, questions[:, None] * len(table.rarity) + answers, evidence)

    return jax.lax.fori_loop(0, -(-ends[-1] // block), step, carry)
