"""The encoder of a system that scores answers on the host."""

from typing import ClassVar, NamedTuple

from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from casejax.model.encoders import Encoder


class Scores(NamedTuple):
    logits: Float[Array, "Q A"]
    tokens: None = None


class Given(Encoder):
    """It has no weights, and passes its feed's scores on."""

    scores_answers: ClassVar[bool] = True

    answers: int = struct.field(pytree_node=False)

    @property
    def size(self) -> int:
        return self.answers

    def states(self, text: Scores, vectors: None, dtype: DTypeLike) -> Float[Array, "Q A"]:
        return text.logits
