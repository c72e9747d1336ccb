"""A BERT-family encoder (Devlin et al., 2019). Here R rows hold T word pieces each, and up to S blanks."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from casejax.model.batch import AnyArray
from casejax.model.layers import Dense, matmul
from casejax.model.params import Network


class Pieces(struct.PyTreeNode):
    """Rows of word pieces. Each blank has a segment of its own, and attention never leaves a segment."""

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


@dataclasses.dataclass(frozen=True)
class Architecture:
    pieces: int
    positions: int
    width: int
    inner: int
    layers: int
    heads: int
    epsilon: float
    has_transform: bool
    """Whether the checkpoint kept the hidden layer of its masked language model."""

    @property
    def frozen(self) -> int:
        """The lowest third of the layers is not trained, which saves a quarter of a step."""
        return self.layers // 3


class Norm(struct.PyTreeNode):
    scale: Float[Array, " D"]
    bias: Float[Array, " D"]


class Embeddings(struct.PyTreeNode):
    pieces: Float[Array, "pieces D"]
    positions: Float[Array, "positions D"]
    norm: Norm


class Layer(struct.PyTreeNode):
    query: Dense
    key: Dense
    value: Dense
    mix: Dense
    attention_norm: Norm
    widen: Dense
    narrow: Dense
    output_norm: Norm


class Transform(struct.PyTreeNode):
    hidden: Dense
    norm: Norm


def layer_norm(norm: Norm, x: Float[Array, "... D"], epsilon: float) -> Float[Array, "... D"]:
    x = x - x.mean(-1, keepdims=True)
    x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + epsilon)
    return x * jnp.broadcast_to(norm.scale, x.shape) + jnp.broadcast_to(norm.bias, x.shape)


def gelu(x: Array) -> Array:
    # `jax.nn.gelu` goes through erfc, which is up to four times slower on a CPU.
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def attention(
    queries: Float[Array, "R*S D"],
    keys: Float[Array, "R*T D"],
    values: Float[Array, "R*T D"],
    visible: Bool[Array, "R S T"],
    heads: int,
) -> Float[Array, "R*S D"]:
    """softmax(Q K' / sqrt(d)) V, for each row and head."""
    size = queries.shape[-1] // heads
    q, k, v = (x.reshape(len(visible), -1, heads, size).swapaxes(1, 2) for x in (queries, keys, values))
    scores = jnp.where(visible[:, None], matmul(q, k.mT) * size**-0.5, -1e30)
    return matmul(jax.nn.softmax(scores), v).swapaxes(1, 2).reshape(queries.shape)


class Bert(Network):
    """Its state is the output at the mask, times `gain`."""

    embeddings: Embeddings
    lower: Layer
    """The first `architecture.frozen` layers, stacked."""
    layers: Layer
    """The others but the last, stacked."""
    last: Layer
    transform: Transform | None
    gain: Float[Array, ""]
    """Brings the state to the size of the other encoders', so that one learning rate suits all of W."""
    architecture: Architecture = struct.field(pytree_node=False)

    @property
    def size(self) -> int:
        return self.architecture.width

    def states_from_vectors(self, inputs: Pieces, vectors: None) -> Float[Array, "Q D"]:
        return self.gain * self.at_masks(inputs)

    def at_masks(self, text: Pieces) -> Float[Array, "Q D"]:
        """The last layer's output at each mask, through the transform if there is one."""
        heads, epsilon = self.architecture.heads, self.architecture.epsilon

        def attend(layer: Layer, queries: Array, x: Array, visible: Array) -> Array:
            keys, values = layer.key(x), layer.value(x)
            return attention(layer.query(queries), keys, values, visible, heads)

        def feed_forward(layer: Layer, x: Array, attended: Array) -> Array:
            x = layer_norm(layer.attention_norm, x + layer.mix(attended), epsilon)
            inner = gelu(layer.widen(x))
            return layer_norm(layer.output_norm, x + layer.narrow(inner), epsilon)

        def whole_layer(x: Array, layer: Layer) -> tuple[Array, None]:
            return feed_forward(
                layer, x, attend(layer, x, x, text.segments[:, :, None] == text.segments[:, None])
            ), None

        table = jax.tree.map(jnp.asarray, self.embeddings)
        x = layer_norm(table.norm, table.pieces[text.ids.ravel()] + table.positions[text.positions.ravel()], epsilon)
        # Rolled up, the loop copies every layer's weights and activations in and out of their stacks.
        for layers in self.lower, self.layers:
            x, _ = jax.lax.scan(whole_layer, x, layers, unroll=True)

        # Only the masks' outputs are read, so the last layer needs no more of the others than keys and values.
        rows, steps = text.ids.shape
        masks = x[(jnp.arange(rows, dtype=text.blanks.dtype)[:, None] * steps + text.blanks).ravel()]
        visible = jnp.take_along_axis(text.segments, text.blanks, axis=1)[:, :, None] == text.segments[:, None]
        chosen = slice(None) if text.places is None else text.places
        h = feed_forward(self.last, masks[chosen], attend(self.last, masks, x, visible)[chosen])
        if self.transform is None:
            return h
        return layer_norm(self.transform.norm, gelu(self.transform.hidden(h)), epsilon)


def _zeros(shape: tuple[int, ...]) -> Array:
    return jnp.zeros(shape, jnp.float32)


def empty_bert(architecture: Architecture) -> Bert:
    """The shapes of the weights, as zeros that a checkpoint will replace."""
    width, inner = architecture.width, architecture.inner

    def linear(inputs: int, outputs: int, *stack: int) -> Dense:
        return Dense(_zeros((*stack, inputs, outputs)), _zeros((*stack, outputs)))

    def norm(*stack: int) -> Norm:
        return Norm(_zeros((*stack, width)), _zeros((*stack, width)))

    def layer(*stack: int) -> Layer:
        query, key, value, mix = (linear(width, width, *stack) for _ in range(4))
        widen, narrow = linear(width, inner, *stack), linear(inner, width, *stack)
        return Layer(query, key, value, mix, norm(*stack), widen, narrow, norm(*stack))

    return Bert(
        Embeddings(_zeros((architecture.pieces, width)), _zeros((architecture.positions, width)), norm()),
        layer(architecture.frozen),
        layer(architecture.layers - architecture.frozen - 1),
        layer(),
        Transform(linear(width, width), norm()) if architecture.has_transform else None,
        _zeros(()),
        architecture,
    )
