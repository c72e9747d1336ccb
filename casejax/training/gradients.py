"""Hand-written gradients and mixed precision, for the train step alone.

`for_training` swaps each piece of the model for a subclass that gives the same values and a cheaper gradient.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from casejax.model import backends
from casejax.model.backends import products, sparse_rows
from casejax.model.backends.indexing import take
from casejax.model.gru import GRU, GRUActivations, gru_activations
from casejax.model.layers import Dense, matmul
from casejax.model.sparse import Query, Table, Transform

_DENSE_ROWS_IN_CACHE = 128


def for_training(tree: Any, precision: str) -> Any:
    """Params or tables with their training forms put in. `precision` is "float32" or "bfloat16"."""

    def swap(node: Any) -> Any:
        if type(node) is GRU:
            return TrainingGRU(swap(node.input), swap(node.hidden))
        if isinstance(node, Table):
            return TrainingTable(**vars(node))
        if isinstance(node, Dense) and precision == "bfloat16":
            return node.replace(product=bfloat16_matmul)
        return node

    return jax.tree.map(swap, tree, is_leaf=lambda node: type(node) is GRU or isinstance(node, Dense | Table))


@jax.custom_vjp
def bfloat16_matmul(a: Array, b: Array) -> Array:
    """`a @ b` with operands rounded to bfloat16 and a float32 result."""
    return jnp.matmul(a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


def _bfloat16_backward(operands: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    # Left to autodiff, the cotangent stays float32 and both products lose their speed.
    a, b = operands
    d_a = bfloat16_matmul(cotangent, products.transpose(b.astype(jnp.bfloat16)))
    d_b = bfloat16_matmul(products.transpose(a.astype(jnp.bfloat16)), cotangent.reshape(-1, b.shape[-1]))
    return d_a.astype(a.dtype), d_b.astype(b.dtype)


bfloat16_matmul.defvjp(lambda a, b: (bfloat16_matmul(a, b), (a, b)), _bfloat16_backward)


class TrainingGRU(GRU):
    """Autodiff would add to the weights' gradient at every step. Here it is one large product, after the loop."""

    def scan(self, inputs: Float[Array, "T R E"], starts: Bool[Array, "T R"]) -> Float[Array, "T R H"]:
        gru, projected = self.project(inputs)
        return _scan(gru, projected, 1 - starts[..., None].astype(projected.dtype))


@jax.custom_vjp
def _scan(gru: GRU, projected: Array, keep: Array) -> Array:
    return _scan_forward(gru, projected, keep)[0]


def _scan_forward(gru: GRU, projected: Array, keep: Array) -> tuple[Array, tuple]:
    def step(h: Array, now: tuple[Array, Array]) -> tuple[Array, tuple[Array, GRUActivations]]:
        x, keep = now
        activations = gru_activations(gru, h * keep, x)
        h = activations.next_state(h * keep)
        return h, (h, activations)

    states, activations = jax.lax.scan(step, gru.initial_state(projected[0]), (projected, keep))[1]
    return states, (gru, keep, states, activations)


def _scan_backward(saved: tuple, d_states: Array) -> tuple[GRU, Array, None]:
    gru, keep, states, activations = saved
    previous = keep * jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])
    transposed = gru.hidden.weight.T

    def step(d_h: Array, now: tuple) -> tuple[Array, tuple[Array, Array]]:
        d_state, h, keep, (reset, update, candidate, from_state) = now
        d_h = d_h + d_state
        d_candidate = d_h * (1 - update) * (1 - candidate**2)
        d_reset = d_candidate * from_state * reset * (1 - reset)
        d_update = d_h * (h - candidate) * update * (1 - update)
        d_hidden = jnp.concatenate([d_reset, d_update, d_candidate * reset], axis=-1)
        return keep * (d_h * update + gru.hidden.product(d_hidden, transposed)), (d_hidden, d_candidate)

    by_step = d_states, previous, keep, activations
    d_hidden, d_candidate = jax.lax.scan(step, jnp.zeros_like(states[0]), by_step, reverse=True)[1]
    (d_gru,) = jax.vjp(lambda gru: gru.hidden(previous), gru)[1](d_hidden)
    return d_gru, jnp.concatenate([d_hidden[..., : 2 * gru.units], d_candidate], axis=-1), None


_scan.defvjp(_scan_forward, _scan_backward)


class TrainingTable(Table):
    """Autodiff would keep the evidence of every row that was read. It is cheaper to look it up again."""

    def dense_sum(self, transform: Transform, weights: Array, query: Query) -> Array:
        return _dense_sum(transform, weights, self, query)

    def add_sparse(self, transform: Transform, onto: Array, weights: Array, query: Query) -> Array:
        return _add_sparse(transform, onto, weights, self, query)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _add_sparse(transform: Transform, onto: Array, weights: Array, table: Table, query: Query) -> Array:
    return sparse_rows.add(transform, onto, weights, table, query)


def _add_sparse_backward(transform: Transform, saved: tuple[Table, Query], cotangent: Array) -> tuple:
    return cotangent, sparse_rows.weight_gradient(transform, cotangent, *saved), None, None


_add_sparse.defvjp(
    lambda transform, onto, weights, *saved: (_add_sparse(transform, onto, weights, *saved), saved),
    _add_sparse_backward,
)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _dense_sum(transform: Transform, weights: Array, table: Table, query: Query) -> Array:
    return Table.dense_sum(table, transform, weights, query)


def _dense_sum_backward(transform: Transform, saved: tuple[Table, Query], cotangent: Float[Array, "Q A"]) -> tuple:
    table, query = saved
    rows, scales, cotangent = take(table.dense_rows, query.rows), jnp.asarray(query.scales), jnp.asarray(cotangent)

    def gradient(rows: Array, scales: Array, cotangent: Array) -> Array:
        products = transform(take(table.dense, rows) * scales[..., None]) * cotangent
        return matmul(products, jnp.ones(table.size, products.dtype))  # XLA's CPU backend sums faster this way

    def of_all_keys() -> Float[Array, "Q K"]:
        return jax.lax.map(lambda key: gradient(key[0], key[1], cotangent), (rows.T, scales.T)).T

    def of_keys_with_dense_rows() -> Float[Array, "Q K"]:
        """Most keys have none. A loop takes those that do, as many at a time as fit in the cache."""
        block = _DENSE_ROWS_IN_CACHE
        found = jnp.nonzero(rows.ravel(), size=rows.size + block, fill_value=rows.size)[0]

        def step(number: Array, gradients: Array) -> Array:
            keys = jnp.divmod(jax.lax.dynamic_slice_in_dim(found, number * block, block), rows.shape[1])
            row, scale = rows.at[keys].get(mode="clip"), scales.at[keys].get(mode="clip")
            return gradients.at[keys].set(gradient(row, scale, cotangent.at[keys[0]].get(mode="clip")), mode="drop")

        return jax.lax.fori_loop(0, -(-jnp.count_nonzero(rows) // block), step, jnp.zeros_like(scales))

    return backends.by_platform(cpu=of_keys_with_dense_rows, accelerator=of_all_keys), None, None


_dense_sum.defvjp(
    lambda transform, weights, *saved: (_dense_sum(transform, weights, *saved), saved), _dense_sum_backward
)


@jax.custom_vjp
def cross_entropy(logits: Float[Array, "Q A"], answers: Int[Array, " Q"], weights: Float[Array, " Q"]) -> Array:
    """The weighted sum of -log softmax(logits)[answer]. Autodiff would make twice as many passes over the logits."""
    return _cross_entropy_forward(logits, answers, weights)[0]


def _cross_entropy_forward(logits: Array, answers: Array, weights: Array) -> tuple[Array, tuple]:
    top = logits.max(-1, keepdims=True)
    odds = jnp.exp(logits - top)
    total, right = odds.sum(-1, keepdims=True), jnp.take_along_axis(logits, answers[:, None], -1)
    return (weights[:, None] * (jnp.log(total) + top - right)).sum(), (odds, total, answers, weights)


def _cross_entropy_backward(saved: tuple, cotangent: Array) -> tuple[Array, None, None]:
    odds, total, answers, weights = saved
    scale = cotangent * weights[:, None]
    is_right = jnp.arange(odds.shape[-1], dtype=answers.dtype)[None] == answers[:, None]
    return odds * (scale / total) - jnp.where(is_right, scale, 0), None, None


cross_entropy.defvjp(_cross_entropy_forward, _cross_entropy_backward)
