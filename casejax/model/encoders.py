"""Encoders: each turns its part of a batch into one state for each blank."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from casejax.model.batch import PADDING, Bags, Packed, Sides
from casejax.model.gru import GRU, fold_input, gru_scan, init_gru, state_at_blank


class Encoder(struct.PyTreeNode):
    """An encoder's weights."""

    pace: ClassVar[float] = 1.0
    """Its learning rate, as a multiple of the stage's."""

    frozen: ClassVar[tuple[str, ...]] = ()
    """The fields that training leaves as they are."""

    scores_answers: ClassVar[bool] = False
    """Whether its state is the logits themselves, as a reader's is. Such an encoder stands alone."""

    is_deep: ClassVar[bool] = False
    """Whether its state goes straight to W, past the readout layer."""

    @property
    def size(self) -> int:
        raise NotImplementedError

    def states(self, text: Any, vectors: Any, dtype: DTypeLike) -> Float[Array, "Q D"]:
        """`vectors` holds the word vector of each of `text.tokens`, which may be any pytree, or None."""
        raise NotImplementedError

    def read(self, text: Any, words: Float[Array, "V E"]) -> Float[Array, "Q D"]:
        """`states` for prediction, where an encoder may look up only the words that it needs."""
        return self.states(text, jax.tree.map(jnp.asarray(words).__getitem__, text.tokens), jnp.float32)

    def folded(self, words: Float[Array, "V E"]) -> "Encoder | None":
        """A form that can only `read`, and does it faster at a price in memory, if there is one."""
        return None


class BiGRU(Encoder):
    """The paper's language model."""

    forward: GRU
    backward: GRU

    @property
    def size(self) -> int:
        return 2 * self.forward.units

    def read(self, text: Sides, words: Array) -> Float[Array, "Q 2*H"]:
        return state_at_blank(self.forward, self.backward, words, text.tokens)

    def folded(self, words: Array) -> "FoldedBiGRU":
        grus, tables = zip(*(fold_input(gru, words) for gru in (self.forward, self.backward)), strict=True)
        return FoldedBiGRU(grus[0], grus[1], (tables[0], tables[1]))

    def states(self, text: Sides | Packed, vectors: Array, dtype: DTypeLike) -> Float[Array, "Q 2*H"]:
        if isinstance(text, Sides):
            rows = (1 + jnp.arange(text.tokens.size).reshape(text.tokens.shape)) * (text.tokens != PADDING)
            return self.read(Sides(rows), jnp.pad(vectors.reshape(-1, vectors.shape[-1]), ((1, 0), (0, 0))))

        def sweep(gru: GRU, vectors: Array, starts: Array, places: Array) -> Array:
            states = gru_scan(gru, vectors, starts, dtype)
            return states.reshape(-1, gru.units).at[places].get(mode="fill", fill_value=0)

        def side_by_side(*rows: Array) -> Array:
            return jnp.stack([sweep(gru, *(x[i] for x in rows)) for i, gru in enumerate((self.forward, self.backward))])

        def in_one_loop(*rows: Array) -> Array:
            return jax.vmap(sweep)(jax.tree.map(lambda *pair: jnp.stack(pair), self.forward, self.backward), *rows)

        # A CPU gives each loop a core; an accelerator pays for every launch.
        both = jax.lax.platform_dependent(vectors, text.starts, text.places, cpu=side_by_side, default=in_one_loop)
        return jnp.concatenate(both, axis=-1)


class FoldedBiGRU(BiGRU):
    words: tuple[Array, Array]

    def read(self, text: Sides, words: Array) -> Float[Array, "Q 2*H"]:
        return state_at_blank(self.forward, self.backward, self.words, text.tokens)


def init_bigru(key: Array, inputs: int, units: int) -> BiGRU:
    return BiGRU(*(init_gru(key, inputs, units) for key in jax.random.split(key)))


class Topic(Encoder):
    """The pooled vectors of each bag of words: what a sentence is about, however far from the blank."""

    scales: Float[Array, "bags E"]

    @property
    def size(self) -> int:
        return self.scales.size

    def states(self, text: Bags, vectors: list[Array], dtype: DTypeLike) -> Float[Array, "Q bags*E"]:
        def pooled(scale: Array, tokens: Array, vectors: Array) -> Array:
            present = (tokens != PADDING).astype(jnp.float32)[..., None]
            return scale[None] * (present * vectors).sum(1) * jax.lax.rsqrt(present.sum(1) + 1)

        return jnp.concatenate([*map(pooled, self.scales, text.tokens, vectors)], axis=-1)


def init_topic(bags: int, inputs: int) -> Topic:
    return Topic(jnp.full((bags, inputs), 0.5, jnp.float32))
