"""Encoders that learn a vector for each context tag, where CASE-CC counts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from casejax.model.batch import PADDING, Packed, Sides
from casejax.model.encoders import BiGRU, Encoder
from casejax.model.gru import GRU, gru_cell


class TagSet(NamedTuple):
    """Rows of an encoder's own table of tags, in no order."""

    tags: Int[Array, "Q K"]
    tokens: None = None


class Conditioned(NamedTuple):
    """A BiGRU's text, and for each of its tokens the row of its sentence's tag."""

    text: Sides | Packed
    tags: Int[Array, "..."]

    @property
    def tokens(self) -> Array:
        return self.text.tokens


class TagEncoder(Encoder):
    table: Float[Array, "tags E"]

    def vectors(self, tags: Int[Array, "..."]) -> Float[Array, "... E"]:
        return jnp.asarray(self.table)[tags]


class AverageEmbedding(TagEncoder):
    """CASE-AE: log g = W (the mean of the tags' vectors). W is this encoder's part of the output layer."""

    @property
    def size(self) -> int:
        return self.table.shape[-1]

    def states(self, text: TagSet, vectors: None, dtype: DTypeLike) -> Float[Array, "Q E"]:
        present = (text.tags != PADDING).astype(jnp.float32)[..., None]
        return (present * self.vectors(text.tags)).sum(1) / jnp.maximum(present.sum(1), 1)


class SetEncoder(TagEncoder):
    """CASE-SE: log g = W q*, after one step of attention over the tags for each tag."""

    gru: GRU

    @property
    def size(self) -> int:
        return 2 * self.gru.units

    def states(self, text: TagSet, vectors: None, dtype: DTypeLike) -> Float[Array, "Q 2*E"]:
        tags, present = self.vectors(text.tags), text.tags != PADDING

        def step(q_star: Array, number: Array) -> tuple[Array, None]:
            q = gru_cell(self.gru, q_star[:, : self.gru.units], q_star)
            attention = jax.nn.softmax(jnp.where(present, (tags * q[:, None]).sum(-1), -1e30))
            r = (attention[..., None] * tags).sum(1)
            return jnp.where(number < present.sum(-1, keepdims=True), jnp.concatenate([q, r], -1), q_star), None

        return jax.lax.scan(step, jnp.zeros((len(tags), self.size)), jnp.arange(tags.shape[1]))[0]


class ConditionedBiGRU(TagEncoder):
    """CBiGRU: every input is [the tag's vector; the word's vector]."""

    bigru: BiGRU

    @property
    def size(self) -> int:
        return self.bigru.size

    def states(self, text: Conditioned, vectors: Array, dtype: DTypeLike) -> Float[Array, "Q 2*H"]:
        return self.bigru.states(text.text, jnp.concatenate([self.vectors(text.tags), vectors], axis=-1), dtype)
