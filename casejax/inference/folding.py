"""For bulk prediction: each word's product with a cell's input weights, worked out once. It gains 5%."""

from collections import OrderedDict

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from casejax.model.batch import Sides
from casejax.model.case import BiRNN, LanguageModel
from casejax.model.gru import last_state
from casejax.model.params import Params


class FoldedBiRNN(BiRNN):
    forward_words: Array
    backward_words: Array

    def states(self, inputs: Sides, words: Array) -> Float[Array, "Q 2*H"]:
        before = last_state(self.forward, self.forward_words, inputs.tokens[:, 0])
        after = last_state(self.backward, self.backward_words, inputs.tokens[:, 1])
        return jnp.concatenate([before, after], axis=-1)


def fold_word_vectors(params: Params) -> Params:
    """Weights that give the same answers, faster, at a price in memory."""
    if not isinstance(params, LanguageModel):
        return params
    networks = OrderedDict(params.encoders)
    for name, network in params.encoders.items():
        if isinstance(network, BiRNN):
            networks[name] = _fold(network, params.words)
    return params.replace(encoders=networks)


@jax.jit
def _fold(network: BiRNN, words: Array) -> FoldedBiRNN:
    (forward, forward_words), (backward, backward_words) = (
        network.forward.project(words),
        network.backward.project(words),
    )
    return FoldedBiRNN(forward, backward, forward_words, backward_words)
