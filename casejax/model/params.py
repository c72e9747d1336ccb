"""What the weights of every system, and of every encoder, have in common."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from casejax.model.batch import Batch
from casejax.model.sparse import Tables

LANGUAGE_MODEL = "language model"


class Params(struct.PyTreeNode):
    """A system's weights. Its class says how they give logits."""

    log_temperature: Float[Array, "kinds 2"]
    """Calibration; see `predict.inverse_temperature`."""

    def logits(self, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
        """Before calibration."""
        raise NotImplementedError

    def terms(self, tables: Tables, batch: Batch) -> dict[str, Float[Array, "Q A"]]:
        """What the logits are the sum of: the language model, and each channel by its name."""
        return {LANGUAGE_MODEL: self.logits(tables, batch)}


class HostScores(Params):
    """A system with no weights, such as an n-gram model, whose logits are worked out on the host."""

    def logits(self, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
        (scores,) = batch.inputs.values()
        return jnp.asarray(scores)


class Network(struct.PyTreeNode):
    """An encoder's weights, which turn its input into one state for each blank.

    An input has `tokens`: any pytree of the word numbers whose vectors the network reads, or None.
    """

    @property
    def size(self) -> int:
        raise NotImplementedError

    def states_from_vectors(self, inputs: Any, vectors: Any) -> Float[Array, "Q D"]:
        """`vectors` are those of `inputs.tokens`. Training gathers them, to take the gradient of those rows alone."""
        raise NotImplementedError

    def states(self, inputs: Any, words: Float[Array, "V E"]) -> Float[Array, "Q D"]:
        return self.states_from_vectors(inputs, embed(words, inputs.tokens))


def embed(words: Float[Array, "V E"], tokens: Any) -> Any:
    """The vector of each word number in a pytree."""
    return jax.tree.map(lambda numbers: jnp.asarray(words)[numbers], tokens)
