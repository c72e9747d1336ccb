"""A maximum-entropy classifier on the words around the blank."""

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from casejax.model.batch import PADDING, Sides
from casejax.model.encoders import Encoder
from casejax.model.layers import Dense, dense, init_dense

REACH = 4


class Window(Encoder):
    """The sum over positions p of P_p (the vector of the word at p).

    Nothing here bends, so W h is a sum of one weight for each (position, word, answer), held in factored form.
    """

    positions: Dense

    @property
    def size(self) -> int:
        return len(self.positions.bias)

    def states(self, text: Sides, vectors: Float[Array, "Q 2 L E"], dtype: DTypeLike) -> Float[Array, "Q D"]:
        vectors = jnp.where((text.tokens != PADDING)[..., None], vectors, 0)
        return dense(self.positions, vectors.reshape(len(vectors), len(self.positions.weight)), dtype)


def init_window(key: Array, inputs: int, size: int) -> Window:
    return Window(init_dense(key, 2 * REACH * inputs, size))
