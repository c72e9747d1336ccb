"""The GRU cell and its scans. Sequences are time-major."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from casejax.model.layers import Dense, dense, init_dense, matmul

_STEPS_PER_CHECK, _TEXTS_PER_BLOCK = 4, 128


class GRU(struct.PyTreeNode):
    """Both maps have their outputs in the order reset, update, candidate."""

    input: Dense | None
    """None if it is folded into the word vectors; see `fold_input`."""
    hidden: Dense

    @property
    def units(self) -> int:
        return self.hidden.weight.shape[-2]


class _Gates(NamedTuple):
    reset: Array
    update: Array
    candidate: Array
    recalled: Array


def init_gru(key: Array, inputs: int, units: int) -> GRU:
    input_key, hidden_key = jax.random.split(key)
    return GRU(init_dense(input_key, inputs, 3 * units), init_dense(hidden_key, units, 3 * units, gain=0.6))


def gru_cell(gru: GRU, h: Float[Array, "... H"], x: Float[Array, "... E"]) -> Float[Array, "... H"]:
    """One step: h' = (1 - z) n + z h, where r, z = sigmoid(U x + W h) and n = tanh(U x + r (W h)).

    >>> gru_cell(init_gru(jax.random.key(0), inputs=3, units=5), jnp.zeros((2, 5)), jnp.ones((2, 3))).shape
    (2, 5)
    """
    return _step(h, _project(gru, x), dense(gru.hidden, h))[0]


def _project(gru: GRU, x: Array, dtype: DTypeLike = jnp.float32) -> Array:
    return x if gru.input is None else dense(gru.input, x, dtype)


def fold_input(gru: GRU, words: Float[Array, "V E"]) -> tuple[GRU, Float[Array, "V 3*H"]]:
    """A GRU and word vectors that give the same states, with U x worked out beforehand for every word."""
    return gru.replace(input=None), _project(gru, words)


def _step(h: Array, from_input: Array, from_state: Array) -> tuple[Array, _Gates]:
    x_reset, x_update, x_candidate = jnp.split(from_input, 3, axis=-1)
    h_reset, h_update, recalled = jnp.split(from_state, 3, axis=-1)
    reset, update = _sigmoid(x_reset + h_reset), _sigmoid(x_update + h_update)
    candidate = jnp.tanh(x_candidate + reset * recalled)
    return candidate + update * (h - candidate), _Gates(reset, update, candidate, recalled)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def gru_scan(
    gru: GRU, inputs: Float[Array, "T R E"], starts: Bool[Array, "T R"], dtype: DTypeLike = jnp.float32
) -> Float[Array, "T R H"]:
    """The state after each input. A row may hold many sequences: its state is zeroed wherever one `starts`."""
    keep = 1 - starts[..., None].astype(jnp.float32)
    return _recur(gru.hidden, _project(gru, inputs, dtype), keep, dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def _recur(hidden: Dense, projected: Array, keep: Array, dtype: DTypeLike) -> Array:
    return _recur_forward(hidden, projected, keep, dtype)[0]


def _recur_forward(hidden: Dense, projected: Array, keep: Array, dtype: DTypeLike) -> tuple[Array, tuple]:
    def step(h: Array, now: tuple[Array, Array]) -> tuple[Array, tuple[Array, _Gates]]:
        h = h * now[1]
        h, gates = _step(h, now[0], dense(hidden, h, dtype))
        return h, (h, gates)

    first = jnp.zeros_like(jnp.split(projected[0], 3, axis=-1)[0])
    states, gates = jax.lax.scan(step, first, (projected, keep))[1]
    return states, (hidden, keep, states, gates)


def _recur_backward(dtype: DTypeLike, saved: tuple, d_states: Array) -> tuple[Dense, Array, None]:
    """Autodiff would add to the weights' gradient at every step. Here it is one large product, after the loop."""
    hidden, keep, states, gates = saved
    previous = keep * jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])
    transposed = hidden.weight.T

    def step(d_h: Array, now: tuple) -> tuple[Array, tuple[Array, Array]]:
        d_state, h, keep, (reset, update, candidate, recalled) = now
        d_h = d_h + d_state
        d_candidate = d_h * (1 - update) * (1 - candidate**2)
        d_reset = d_candidate * recalled * reset * (1 - reset)
        d_update = d_h * (h - candidate) * update * (1 - update)
        d_from_state = jnp.concatenate([d_reset, d_update, d_candidate * reset], axis=-1)
        return keep * (d_h * update + matmul(d_from_state, transposed, dtype)), (d_from_state, d_candidate)

    last = jnp.zeros_like(states[0])
    d_from_state, d_candidate = jax.lax.scan(step, last, (d_states, previous, keep, gates), reverse=True)[1]
    (d_hidden,) = jax.vjp(lambda hidden: dense(hidden, previous, dtype), hidden)[1](d_from_state)
    return d_hidden, jnp.concatenate([d_from_state[..., : 2 * states.shape[-1]], d_candidate], axis=-1), None


_recur.defvjp(_recur_forward, _recur_backward)


def bidirectional_scan(
    forward: GRU,
    backward: GRU,
    inputs: Float[Array, "T R E"],
    segments: Int[Array, "T R"] | None = None,
    dtype: DTypeLike = jnp.float32,
) -> tuple[Float[Array, "T R H"], Float[Array, "T R H"]]:
    """Each direction's state after each input. No state crosses from one value of `segments` to another.

    >>> gru = init_gru(jax.random.key(0), inputs=3, units=5)
    >>> [states.shape for states in bidirectional_scan(gru, gru, jnp.ones((7, 2, 3)))]
    [(7, 2, 5), (7, 2, 5)]
    """
    segments = jnp.zeros(inputs.shape[:2], int) if segments is None else segments

    def sweep(gru: GRU, inputs: Array, segments: Array) -> Array:
        return gru_scan(gru, inputs, segments != jnp.roll(segments, 1, axis=0), dtype)

    return sweep(forward, inputs, segments), sweep(backward, inputs[::-1], segments[::-1])[::-1]


def state_at_blank(
    forward: GRU, backward: GRU, words: Float[Array, "V E"] | tuple[Array, Array], sides: Int[Array, "Q 2 L"]
) -> Float[Array, "Q 2*H"]:
    """h = [forward state at i - 1; backward state at i + 1], for a blank at position i.

    `sides` holds the words before and after the blank as rows of `words`, nearest first, then zeros. Each direction
    stops at the blank, and steps that are all padding are skipped. `words` may be a pair, one for each direction.

    >>> gru = init_gru(jax.random.key(0), inputs=3, units=5)
    >>> state_at_blank(gru, gru, jnp.ones((9, 3)), jnp.array([[[4, 2, 7], [8, 0, 0]]])).shape
    (1, 10)
    """
    sides = jnp.pad(sides, ((0, 0), (0, 0), (0, -sides.shape[-1] % _STEPS_PER_CHECK)))
    tables = words if isinstance(words, tuple) else (words, words)
    last_state: Callable[..., Array] = _last_state
    if len(sides) > _TEXTS_PER_BLOCK:
        last_state = functools.partial(jax.lax.platform_dependent, cpu=_last_state_by_length, default=_last_state)
    states = [
        last_state(gru, jnp.asarray(tables[side]), sides[:, side]) for side, gru in enumerate((forward, backward))
    ]
    return jnp.concatenate(states, axis=-1)


def _last_state(
    gru: GRU, words: Array, tokens: Int[Array, "Q L"], first: Array | None = None, steps: int = _STEPS_PER_CHECK
) -> Float[Array, "Q H"]:
    """Checks every few `steps` for padding to skip: for a few texts, a check costs more than a step."""

    def read(h: Array, tokens: Int[Array, "steps Q"]) -> Array:
        # Fused with the gather, the cell gets no vector code in jax 0.12.
        vectors = jax.lax.optimization_barrier(words.at[tokens].get(mode="clip"))
        for now, x in zip(tokens[::-1], _project(gru, vectors)[::-1], strict=True):
            h = jnp.where(now[:, None] != 0, _step(h, x, dense(gru.hidden, h))[0], h)
        return h

    def step(h: Array, now: tuple[Array, Array]) -> tuple[Array, None]:
        return jax.lax.cond(now[0], read, lambda h, _: h, h, now[1]), None

    groups = tokens.T.reshape(tokens.shape[1] // steps, steps, len(tokens))
    first = jnp.zeros((len(tokens), gru.units), words.dtype) if first is None else first
    return jax.lax.scan(step, first, (groups.any((1, 2)), groups), reverse=True)[0]


def _last_state_by_length(gru: GRU, words: Array, tokens: Int[Array, "Q L"]) -> Float[Array, "Q H"]:
    """A few texts of like length at a time, so that a short one does not wait for the longest."""

    def block(tokens: Array) -> Array:
        # Before a text's first word the state is zero, so that step needs no product with it.
        places = jnp.where(tokens != 0, jnp.arange(tokens.shape[1])[None], -1)
        is_first = places == places.max(-1, keepdims=True)
        opening = jnp.where(is_first, tokens, 0).sum(-1)
        first = _step(jnp.zeros(()), _project(gru, words.at[opening].get(mode="clip")), gru.hidden.bias[None])[0]
        return _last_state(gru, words, jnp.where(is_first, 0, tokens), jnp.where(opening[:, None] != 0, first, 0), 1)

    padded = jnp.pad(tokens, ((0, -len(tokens) % _TEXTS_PER_BLOCK), (0, 0)))
    order = jnp.argsort((padded != 0).sum(-1))
    states = jax.lax.map(block, padded[order].reshape(-1, _TEXTS_PER_BLOCK, tokens.shape[1]))
    return states.reshape(-1, gru.units)[jnp.argsort(order)[: len(tokens)]]
