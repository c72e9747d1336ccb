"""BERT (Devlin et al., 2019), and how to read its checkpoints. DistilBERT and RoBERTa have the same layers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from casejax.model.layers import Dense
from casejax.pretrained.checkpoint import SIZES, Checkpoint
from casejax.pretrained.layers import (
    HeadLayer,
    Norm,
    attention,
    empty_dense,
    empty_head_layer,
    empty_norm,
    gelu,
    layer_norm,
    zeros,
)
from casejax.pretrained.transformer import Architecture, Pieces, Stream, Transformer, frozen_layers, same_segment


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

    def attend(self, asking: Stream, text: Stream, architecture: Architecture) -> Float[Array, "R*S D"]:
        keys, values = self.key(text.x), self.value(text.x)
        return attention(self.query(asking.x), keys, values, same_segment(asking, text), architecture.heads)

    def update(self, x: Float[Array, "N D"], read: Float[Array, "N D"], epsilon: float) -> Float[Array, "N D"]:
        x = layer_norm(self.attention_norm, x + self.mix(read), epsilon)
        return layer_norm(self.output_norm, x + self.narrow(gelu(self.widen(x))), epsilon)


class Bert(Transformer):
    """`lower` and `layers` are each one `Layer` of stacked weights."""

    embeddings: Embeddings
    lower: Layer
    layers: Layer
    last: Layer

    def embed(self, text: Pieces) -> Float[Array, "R*T D"]:
        table = jax.tree.map(jnp.asarray, self.embeddings)
        x = table.pieces[text.ids.ravel()] + table.positions[text.positions.ravel()]
        return layer_norm(table.norm, x, self.architecture.epsilon)

    def all_but_last(self) -> list[Layer]:
        return _unstack(self.lower) + _unstack(self.layers)

    @property
    def norm_after_layers(self) -> Norm:
        return self.last.output_norm


def _unstack(stack: Layer) -> list[Layer]:
    arrays, tree = jax.tree.flatten(stack)
    if not len(arrays[0]):
        return []
    return [jax.tree.unflatten(tree, weights) for weights in zip(*map(jnp.unstack, arrays), strict=True)]


def empty(architecture: Architecture) -> Bert:
    """The shapes of the weights, as zeros that a checkpoint will replace."""
    width, inner, frozen = architecture.width, architecture.inner, frozen_layers(architecture.layers)

    def layer(*stack: int) -> Layer:
        query, key, value, mix = (empty_dense(width, width, *stack) for _ in range(4))
        widen, narrow = empty_dense(width, inner, *stack), empty_dense(inner, width, *stack)
        return Layer(query, key, value, mix, empty_norm(width, *stack), widen, narrow, empty_norm(width, *stack))

    return Bert(
        Embeddings(zeros(architecture.pieces, width), zeros(architecture.positions, width), empty_norm(width)),
        layer(frozen),
        layer(architecture.layers - frozen - 1),
        layer(),
        empty_head_layer(width) if architecture.has_transform else None,
        zeros(),
        architecture,
    )


class Names(NamedTuple):
    """What one `model_type` calls things."""

    sizes: dict[str, str]
    activation: str
    layer: str
    parts: tuple[str, ...]
    """In the order of `Layer`'s fields."""
    transform: tuple[str, str]


_BERT = Names(
    SIZES,
    "hidden_act",
    "encoder.layer",
    (
        *("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
        *("attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
    ),
    ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm"),
)
_NAMES = {
    "bert": _BERT,
    "roberta": _BERT._replace(transform=("lm_head.dense", "lm_head.layer_norm")),
    "distilbert": Names(
        SIZES | {"width": "dim", "inner": "hidden_dim", "layers": "n_layers", "heads": "n_heads"},
        "activation",
        "transformer.layer",
        (
            *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"),
            *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
        ),
        ("vocab_transform", "vocab_layer_norm"),
    ),
}


def _first_position(checkpoint: Checkpoint) -> int:
    """RoBERTa counts positions from one past the number of its padding piece."""
    return checkpoint.whole_number("pad_token_id", default=1, least=0) + 1 if checkpoint.model_type == "roberta" else 0


def read_architecture(checkpoint: Checkpoint) -> Architecture:
    names = _NAMES[checkpoint.model_type]
    checkpoint.require(names.activation, "gelu")
    checkpoint.require("position_embedding_type", "absolute")
    checkpoint.require("is_decoder", False)
    sizes = checkpoint.sizes(names.sizes)
    sizes["positions"] -= _first_position(checkpoint)
    return Architecture(
        family="roberta" if checkpoint.model_type == "roberta" else "bert",
        epsilon=checkpoint.positive_number("layer_norm_eps", default=1e-12),
        has_transform=checkpoint.has(f"{names.transform[0]}.weight"),
        **sizes,
    )


def read(checkpoint: Checkpoint, architecture: Architecture) -> Bert:
    names, frozen = _NAMES[checkpoint.model_type], frozen_layers(architecture.layers)
    positions: Any = checkpoint.array("embeddings.position_embeddings.weight")[_first_position(checkpoint) :]
    if checkpoint.has(types := "embeddings.token_type_embeddings.weight"):
        positions += checkpoint.array(types)[0]  # every piece is of the first type
    layers = [
        Layer(*(checkpoint.module(f"{names.layer}.{number}.{part}") for part in names.parts))
        for number in range(architecture.layers)
    ]
    transform = HeadLayer(*map(checkpoint.module, names.transform)) if architecture.has_transform else None
    pieces = checkpoint.array("embeddings.word_embeddings.weight")
    return Bert(
        Embeddings(pieces, positions, checkpoint.module("embeddings.LayerNorm")),
        jax.tree.map(lambda *arrays: np.stack(arrays)[:frozen], *layers),
        jax.tree.map(lambda *arrays: np.stack(arrays)[frozen:-1], *layers),
        layers[-1],
        transform,
        zeros(),
        architecture,
    )
