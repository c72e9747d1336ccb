"""The GRU cell, and the two ways to run any cell over text: for every state, and for the last alone.

Sequences are time-major.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from casejax.model.backends.sweeps import both_directions, gather_apart, in_blocks_of_like_length, sigmoid
from casejax.model.batch import PADDING
from casejax.model.layers import Dense, Identity, init_dense


class Cell(struct.PyTreeNode):
    """A recurrent cell's weights. To write your own, subclass it with your weights as fields.

    Give it `units` and `__call__`. If its state is more than h, as an LSTM's is, give `initial_state` and `output` too.
    """

    @property
    def units(self) -> int:
        """The size of h."""
        raise NotImplementedError

    def __call__(self, state: Any, x: Float[Array, "R E"]) -> Any:
        """The next state: a pytree of [R, size] arrays."""
        raise NotImplementedError

    def initial_state(self, x: Float[Array, "R E"]) -> Any:
        return jnp.zeros((len(x), self.units), x.dtype)

    def output(self, state: Any) -> Float[Array, "R H"]:
        return state

    def project(self, inputs: Float[Array, "... E"]) -> tuple[Cell, Array]:
        """A cell and inputs that give the same states, with any work that needs no state done in advance."""
        return self, inputs

    def scan(self, inputs: Float[Array, "T R E"], starts: Bool[Array, "T R"]) -> Float[Array, "T R H"]:
        """See `gru_scan`."""
        cell, inputs = self.project(inputs)
        initial = cell.initial_state(inputs[0])

        def step(state: Any, now: tuple[Array, Array]) -> tuple[Any, Array]:
            x, is_start = now
            state = cell(_where(is_start, initial, state), x)
            return state, cell.output(state)

        return jax.lax.scan(step, initial, (inputs, starts))[1]


class GRU(Cell):
    """Both layers have their outputs in the order reset, update, candidate."""

    input: Dense | Identity
    hidden: Dense

    @property
    def units(self) -> int:
        return self.hidden.weight.shape[-2]

    def __call__(self, state: Float[Array, "R H"], x: Float[Array, "R E"]) -> Float[Array, "R H"]:
        return gru_cell(self, state, x)

    def project(self, inputs: Float[Array, "... E"]) -> tuple[GRU, Array]:
        return self.replace(input=Identity()), self.input(inputs)


def init_gru(key: Array, inputs: int, units: int) -> GRU:
    """A GRU with random weights, for inputs of size `inputs` and a state of size `units`."""
    input_key, hidden_key = jax.random.split(key)
    return GRU(init_dense(input_key, inputs, 3 * units), init_dense(hidden_key, units, 3 * units, gain=0.6))


class GRUActivations(NamedTuple):
    reset: Array
    update: Array
    candidate: Array
    from_state: Array
    """W_n h, before the reset gate."""

    def next_state(self, h: Float[Array, "... H"]) -> Float[Array, "... H"]:
        """h' = (1 - z) n + z h."""
        return self.candidate + self.update * (h - self.candidate)


def gru_activations(gru: GRU, h: Float[Array, "... H"], x: Float[Array, "... E"]) -> GRUActivations:
    """r = sigmoid(U_r x + W_r h), z = sigmoid(U_z x + W_z h) and n = tanh(U_n x + r W_n h)."""
    x_reset, x_update, x_candidate = jnp.split(gru.input(x), 3, axis=-1)
    h_reset, h_update, h_candidate = jnp.split(gru.hidden(h), 3, axis=-1)
    reset = sigmoid(x_reset + h_reset)
    update = sigmoid(x_update + h_update)
    return GRUActivations(reset, update, jnp.tanh(x_candidate + reset * h_candidate), h_candidate)


def gru_cell(gru: GRU, h: Float[Array, "... H"], x: Float[Array, "... E"]) -> Float[Array, "... H"]:
    """One step: h' = (1 - z) n + z h, with the update gate z and the candidate n of `gru_activations`.

    >>> gru_cell(init_gru(jax.random.key(0), inputs=3, units=5), jnp.zeros((2, 5)), jnp.ones((2, 3))).shape
    (2, 5)
    """
    return gru_activations(gru, h, x).next_state(h)


def gru_scan(gru: Cell, inputs: Float[Array, "T R E"], starts: Bool[Array, "T R"]) -> Float[Array, "T R H"]:
    """The state after each input. A row may hold many sequences: its state is reset wherever one `starts`.

    >>> gru = init_gru(jax.random.key(0), inputs=3, units=5)
    >>> gru_scan(gru, jnp.ones((7, 2, 3)), jnp.zeros((7, 2), bool)).shape
    (7, 2, 5)
    """
    return gru.scan(jnp.asarray(inputs), starts)


def bidirectional_scan(
    forward: Cell,
    backward: Cell,
    inputs: Float[Array, "T R E"] | tuple[Array, ...],
    segments: Int[Array, "T R"] | tuple[Array, ...] | None = None,
) -> tuple[Float[Array, "T R H"], Float[Array, "T R H"]]:
    """Each direction's state after each input. No state crosses from one value of `segments` to another.

    `inputs` and `segments` may each be a pair, to give each direction rows of its own.

    >>> gru = init_gru(jax.random.key(0), inputs=3, units=5)
    >>> [states.shape for states in bidirectional_scan(gru, gru, jnp.ones((7, 2, 3)))]
    [(7, 2, 5), (7, 2, 5)]
    """

    def scan(cell: Cell, inputs: Array, segments: Array) -> Array:
        return gru_scan(cell, inputs, segments != jnp.roll(segments, 1, axis=0))

    forward_inputs, backward_inputs = _pair(inputs)
    if segments is None:
        segments = jnp.zeros(forward_inputs.shape[:2], jnp.int32)
    forward_segments, backward_segments = _pair(segments)
    forward_states, reversed_states = both_directions(
        scan, (forward, forward_inputs, forward_segments), (backward, backward_inputs[::-1], backward_segments[::-1])
    )
    return forward_states, reversed_states[::-1]


def last_state(cell: Cell, words: Float[Array, "V E"], tokens: Int[Array, "Q L"]) -> Float[Array, "Q H"]:
    """The state after reading each row of `tokens` from its far end to its first. Padding is passed over.

    Texts are mostly far shorter than L, so steps that are padding in every row are skipped.
    """
    words = jnp.asarray(words)

    def read(state: Any, tokens: Int[Array, "steps Q"]) -> Any:
        projected, inputs = cell.project(gather_apart(words, tokens))
        for token, x in zip(tokens[::-1], inputs[::-1], strict=True):
            state = _where(token != PADDING, projected(state, x), state)
        return state

    def read_unless_padding(state: Any, now: tuple[Array, Array]) -> tuple[Any, None]:
        has_words, tokens = now
        return jax.lax.cond(has_words, read, lambda state, _: state, state, tokens), None

    def sweep(tokens: Array, steps_per_check: int) -> Array:
        tokens = jnp.pad(tokens, ((0, 0), (0, -tokens.shape[1] % steps_per_check)))
        groups = tokens.T.reshape(tokens.shape[1] // steps_per_check, steps_per_check, len(tokens))
        initial = cell.initial_state(jnp.zeros((len(tokens), words.shape[1]), words.dtype))
        return cell.output(jax.lax.scan(read_unless_padding, initial, (groups.any((1, 2)), groups), reverse=True)[0])

    return in_blocks_of_like_length(sweep, tokens)


def _where(rows: Bool[Array, " R"], chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(rows[:, None], a, b), chosen, otherwise)


def _pair(value: Any) -> tuple[Array, ...]:
    return value if isinstance(value, tuple) else (value, value)
