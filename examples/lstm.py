"""An LSTM in place of the GRU: `python examples/lstm.py`."""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp

import casejax

type State = tuple[jax.Array, jax.Array]


class LSTM(casejax.Cell):
    weight: jax.Array
    bias: jax.Array

    @property
    def units(self) -> int:
        return self.bias.shape[-1] // 4

    def initial_state(self, x: jax.Array) -> State:
        zeros = jnp.zeros((len(x), self.units), x.dtype)
        return zeros, zeros

    def __call__(self, state: State, x: jax.Array) -> State:
        h, c = state
        enter, forget, leave, candidate = jnp.split(jnp.hstack([x, h]) @ self.weight + self.bias, 4, axis=-1)
        c = jax.nn.sigmoid(forget + 1) * c + jax.nn.sigmoid(enter) * jnp.tanh(candidate)
        return jax.nn.sigmoid(leave) * jnp.tanh(c), c

    def output(self, state: State) -> jax.Array:
        return state[0]


def init_lstm(key: jax.Array, inputs: int, units: int) -> LSTM:
    weight = jax.random.normal(key, (inputs + units, 4 * units)) / (inputs + units) ** 0.5
    return LSTM(weight, bias=jnp.zeros((1, 4 * units)))


with tempfile.TemporaryDirectory() as run:
    data = {"posts": Path(__file__).parent / "tickets.csv", "terms": 0}  # the answers are the tags alone
    config = {"data": data, "model": {"name": "case-cc", "units": 32}}
    casejax.train(config, out=run, cell=init_lstm)
    model = casejax.load(run, cell=init_lstm)  # a run holds weights, never code
    best = model.fill("The data is stored in ___.", tags=["billing"])[0]
    print(best, f"accuracy {model.evaluate()['accuracy']:.0%}")
    assert best.answer == "postgres"
