"""The network of the Gated-Attention reader. N is the length of a question's documents, laid end to end."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from casejax.model.batch import PADDING, AnyArray
from casejax.model.case import BiRNN
from casejax.model.gru import bidirectional_scan
from casejax.model.params import Network

UNREAD_PROBABILITY = 1e-9
"""That of an answer that is not in the documents."""


class Reading(NamedTuple):
    tokens: tuple[Int[AnyArray, "R N"], Int[AnyArray, "R 2*L+1"]]
    """The documents, and the question with its blank in the middle."""
    answers: Int[AnyArray, "R N"]
    """The answer that each token of the documents is, or -1."""
    in_question: Bool[AnyArray, "R N"]
    rows: Int[AnyArray, " Q"] | None = None
    """In training, each cloze's row, or R for one that is not read. Otherwise every question has its own."""


class GatedAttention(Network):
    """Its state is the logits."""

    document_layers: tuple[BiRNN, ...]
    question_layers: tuple[BiRNN, ...]
    answers: int = struct.field(pytree_node=False)

    @property
    def size(self) -> int:
        return self.answers

    def states_from_vectors(self, inputs: Reading, vectors: tuple[Array, Array]) -> Float[Array, "Q A"]:
        document, question = vectors
        in_document, in_question = (tokens != PADDING for tokens in inputs.tokens)
        questions = [_read(layer, question, in_question) for layer in self.question_layers]
        for layer, asked in zip(self.document_layers[:-1], questions[:-1], strict=True):
            document = gate(_read(layer, document, in_document), asked, in_question)
        flagged = jnp.concatenate([document, inputs.in_question[..., None].astype(document.dtype)], axis=-1)
        document = _read(self.document_layers[-1], flagged, in_document)
        at_blank = questions[-1][:, question.shape[1] // 2]
        logits = jnp.log(attention_sum(document, at_blank, inputs.answers, self.answers) + UNREAD_PROBABILITY)
        return logits if inputs.rows is None else logits.at[inputs.rows].get(mode="fill", fill_value=0)


def _read(layer: BiRNN, inputs: Float[Array, "R T E"], present: Bool[Array, "R T"]) -> Float[Array, "R T 2*H"]:
    # Padding is a segment of its own, so no state crosses from it into the words.
    both = bidirectional_scan(layer.forward, layer.backward, inputs.swapaxes(0, 1), present.T)
    return jnp.concatenate(both, axis=-1).swapaxes(0, 1)


def gate(document: Float[Array, "R N D"], question: Float[Array, "R T D"], present: Bool[Array, "R T"]) -> Array:
    """Each document state times its attention-weighted sum of question states, element by element."""
    matches = jnp.einsum("rnd,rtd->rnt", document, question, precision="highest")
    attention = jax.nn.softmax(jnp.where(present[:, None], matches, -1e30))
    return document * jnp.einsum("rnt,rtd->rnd", attention, question, precision="highest")


def attention_sum(
    document: Float[Array, "R N D"], at_blank: Float[Array, "R D"], answers: Int[Array, "R N"], size: int
) -> Float[Array, "R A"]:
    """Each answer's probability: attention over the positions of candidates, summed over its own."""
    is_candidate = answers >= 0
    attention = jax.nn.softmax(jnp.where(is_candidate, (document * at_blank[:, None]).sum(-1), -1e30))
    add = jax.vmap(lambda places, shares: jnp.zeros(size, shares.dtype).at[places].add(shares))
    return add(jnp.maximum(answers, 0), jnp.where(is_candidate, attention, 0))
