"""What all pretrained encoders share: input, sizes, and the loop over layers.

Here R rows hold T word pieces each, and up to S blanks.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from casejax.model.batch import AnyArray
from casejax.model.params import Network
from casejax.pretrained.layers import HeadLayer, Norm, gelu, layer_norm

STATE_RMS = 0.25
"""The root mean square that a state is usually brought to: about a GRU's."""


class Pieces(struct.PyTreeNode):
    """Rows of word pieces. Attention never leaves a segment."""

    ids: Int[AnyArray, "R T"]
    positions: Int[AnyArray, "R T"]
    """Each piece's place in its segment."""
    segments: Int[AnyArray, "R T"]
    """Zero is padding."""
    blanks: Int[AnyArray, "R S"]
    """Where each row's masks are."""
    places: Int[AnyArray, " Q"] | None = None
    """Each question's place in the flattened `blanks`. None if a row is a question."""

    tokens: ClassVar[None] = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """A run keeps it, as architecture.json."""

    family: str = "bert"
    """A key of `families.FAMILIES`. The first runs did not record it."""
    pieces: int
    positions: int
    width: int
    inner: int
    layers: int
    heads: int
    epsilon: float
    has_transform: bool
    """Whether the checkpoint kept the hidden layer of its masked language model."""


def frozen_layers(layers: int) -> int:
    """The lowest third of the layers is not trained, which saves a quarter of a step."""
    return layers // 3


class Stream(NamedTuple):
    """The vectors of some pieces of each row, between two layers, and where those pieces stand."""

    x: Float[Array, "R*T D"]
    positions: Int[AnyArray, "R T"]
    segments: Int[AnyArray, "R T"]

    def at(self, columns: Int[AnyArray, "R S"]) -> Stream:
        rows, steps = self.segments.shape
        chosen = jnp.arange(rows, dtype=columns.dtype)[:, None] * steps + columns
        return Stream(self.x[chosen.ravel()], jnp.ravel(self.positions)[chosen], jnp.ravel(self.segments)[chosen])


def same_segment(asking: Stream, text: Stream) -> Bool[Array, "R S T"]:
    return jnp.equal(asking.segments[:, :, None], text.segments[:, None])


class Layer(Protocol):
    def attend(self, asking: Stream, text: Stream, architecture: Architecture) -> Float[Array, "R*S D"]:
        """What each piece of `asking` reads from `text`."""

    def update(self, x: Float[Array, "N D"], read: Float[Array, "N D"], epsilon: float) -> Float[Array, "N D"]:
        """The rest of the layer, in which each piece is on its own."""


class Transformer(Network):
    """Its state is the output at the mask, times `gain`."""

    embeddings: Any
    lower: Any
    """The layers that are not trained."""
    layers: Any
    """The others but the last."""
    last: Layer
    transform: HeadLayer | None
    gain: Float[Array, ""]
    """Brings the state near the size of the other encoders', so that one learning rate suits all of W."""
    architecture: Architecture = struct.field(pytree_node=False)

    def embed(self, text: Pieces) -> Float[Array, "R*T D"]:
        raise NotImplementedError

    def all_but_last(self) -> Sequence[Layer]:
        raise NotImplementedError

    @property
    def norm_after_layers(self) -> Norm:
        raise NotImplementedError

    @property
    def last_norm(self) -> Norm:
        """The one that `at_masks` ends with."""
        return self.norm_after_layers if self.transform is None else self.transform.norm

    @property
    def size(self) -> int:
        return self.architecture.width

    def states_from_vectors(self, inputs: Pieces, vectors: None) -> Float[Array, "Q D"]:
        return self.gain * self.at_masks(inputs)

    def at_masks(self, text: Pieces) -> Float[Array, "Q D"]:
        """The last layer's output at each mask, through `head`."""
        architecture, epsilon = self.architecture, self.architecture.epsilon
        stream = Stream(self.embed(text), text.positions, text.segments)
        # A `scan` would copy every layer's weights and activations in and out of their stacks.
        for layer in self.all_but_last():
            stream = stream._replace(x=layer.update(stream.x, layer.attend(stream, stream, architecture), epsilon))

        # Only the masks' outputs are read, so the last layer needs no more of the others than keys and values.
        masks = stream.at(text.blanks)
        read = self.last.attend(masks, stream, architecture)
        chosen = slice(None) if text.places is None else text.places
        return self.head(self.last.update(masks.x[chosen], read[chosen], epsilon))

    def head(self, h: Float[Array, "Q D"]) -> Float[Array, "Q D"]:
        """The masked language model's head, short of its decoder."""
        if self.transform is None:
            return h
        return layer_norm(self.transform.norm, gelu(self.transform.hidden(h)), self.architecture.epsilon)
