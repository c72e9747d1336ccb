"""The Gated-Attention reader. N is the length of a question's documents, laid end to end."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from casejax.model.batch import PADDING
from casejax.model.encoders import BiGRU, Encoder, init_bigru
from casejax.model.gru import bidirectional_scan

LAYERS = 3
FLOOR = 1e-9
"""The probability of an answer that is not in the documents."""


class Reading(NamedTuple):
    tokens: tuple[Int[Array, "R N"], Int[Array, "R 2*L+1"]]
    """The documents, and the question with its blank in the middle."""
    answers: Int[Array, "R N"]
    """The answer that each token of the documents is, or -1."""
    in_question: Bool[Array, "R N"]
    rows: Int[Array, " Q"] | None = None
    """In training, each cloze's row, or R for one that is not read. Otherwise every question has its own."""


class GatedAttention(Encoder):
    scores_answers: ClassVar[bool] = True

    document_layers: tuple[BiGRU, ...]
    question_layers: tuple[BiGRU, ...]
    answers: int = struct.field(pytree_node=False)

    @property
    def size(self) -> int:
        return self.answers

    def states(self, text: Reading, vectors: tuple[Array, Array], dtype: DTypeLike) -> Float[Array, "Q A"]:
        (document, question), (has_document, has_question) = vectors, (x != PADDING for x in text.tokens)
        questions = [_read(layer, question, has_question, dtype) for layer in self.question_layers]
        for layer, asked in zip(self.document_layers[:-1], questions, strict=False):
            document = gate(_read(layer, document, has_document, dtype), asked, has_question)
        flagged = jnp.concatenate([document, text.in_question[..., None].astype(jnp.float32)], axis=-1)
        document = _read(self.document_layers[-1], flagged, has_document, dtype)
        at_blank = questions[-1][:, question.shape[1] // 2]
        logits = jnp.log(attention_sum(document, at_blank, text.answers, self.answers) + FLOOR)
        return logits if text.rows is None else logits.at[text.rows].get(mode="fill", fill_value=0)


def _read(layer: BiGRU, inputs: Float[Array, "R T E"], present: Bool[Array, "R T"], dtype: DTypeLike) -> Array:
    # Padding is a segment of its own, so no state crosses from it into the words.
    both = bidirectional_scan(layer.forward, layer.backward, inputs.swapaxes(0, 1), present.T, dtype)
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
    add = jax.vmap(lambda places, shares: jnp.zeros(size).at[places].add(shares))
    return add(jnp.maximum(answers, 0), jnp.where(is_candidate, attention, 0))


def init_gated_attention(key: Array, inputs: int, units: int, answers: int) -> GatedAttention:
    keys = iter(jax.random.split(key, 2 * LAYERS))
    sizes = [inputs, *[2 * units] * (LAYERS - 2), 2 * units + 1]
    documents = tuple(init_bigru(next(keys), size, units) for size in sizes)
    return GatedAttention(documents, tuple(init_bigru(key, inputs, units) for key in keys), answers)
