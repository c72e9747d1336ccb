"""A maximum-entropy classifier on the words around the blank."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from casejax.data.clozes import Context
from casejax.encoders.base import Encoder
from casejax.encoders.bigru import sides_of
from casejax.model.batch import PADDING, Sides
from casejax.model.layers import Dense, init_dense
from casejax.model.params import Network

WORDS_PER_SIDE = 4


class Window(Network):
    """The sum over positions p of P_p (the vector of the word at p).

    It is linear, so W h is a sum of one weight for each (position, word, answer), held in factored form.
    """

    positions: Dense

    @property
    def size(self) -> int:
        return len(self.positions.bias)

    def states_from_vectors(self, inputs: Sides, vectors: Float[Array, "Q 2 L E"]) -> Float[Array, "Q D"]:
        vectors = jnp.where((inputs.tokens != PADDING)[..., None], vectors, 0)
        return self.positions(vectors.reshape(len(vectors), len(self.positions.weight)))


class WindowEncoder(Encoder):
    def init(self, key: jax.Array) -> Window:
        return Window(init_dense(key, 2 * WORDS_PER_SIDE * self.model.word_size, 2 * self.model.units))

    def collate(self, context: Context, length: int) -> Sides:
        return sides_of(context, WORDS_PER_SIDE)
