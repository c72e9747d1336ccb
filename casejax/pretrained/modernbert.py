"""ModernBERT (Warner et al., 2024), and how to read its checkpoints.

Unlike BERT, it normalises before each block, rotates queries and keys by their position, and gates its feed-forward
layer; and in most layers a piece sees only those near it.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from casejax.model.batch import AnyArray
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

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


@dataclasses.dataclass(frozen=True)
class Span:
    """How one layer's attention treats positions."""

    base: float
    """Of the rotary embedding's wavelengths."""
    reach: int | None
    """How far a piece sees to each side. None is no limit."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModernArchitecture(Architecture):
    frozen: int
    spans: tuple[Span, ...]


def rotate(
    x: Float[Array, "R*S D"], positions: Int[AnyArray, "R S"], steps: int, heads: int, base: float
) -> Float[Array, "R*S D"]:
    """Rotary embedding: in a head of 2n units, units i and n + i turn together by position / base^(i / n).

    Every position is below `steps`, so the sines are constants.
    """
    half = x.shape[-1] // heads // 2
    angles = np.arange(steps)[:, None] / base ** (np.arange(half) / half)
    cos, sin = (jnp.asarray(wave(angles), x.dtype)[positions.ravel()][:, None] for wave in (np.cos, np.sin))
    first, second = jnp.split(x.reshape(len(x), heads, -1), 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).reshape(x.shape)


class Embeddings(struct.PyTreeNode):
    pieces: Float[Array, "pieces D"]
    norm: Norm


class Layer(struct.PyTreeNode):
    attention_norm: Norm | None
    """The first layer has none, as it follows the embeddings' norm."""
    query: Dense
    key: Dense
    value: Dense
    mix: Dense
    feed_forward_norm: Norm
    widen: Dense
    gate: Dense
    narrow: Dense
    span: Span = struct.field(pytree_node=False)

    def attend(self, asking: Stream, text: Stream, architecture: Architecture) -> Float[Array, "R*S D"]:
        heads, steps, span = architecture.heads, text.positions.shape[1], self.span

        def normed(x: Array) -> Array:
            return x if self.attention_norm is None else layer_norm(self.attention_norm, x, architecture.epsilon)

        x = normed(text.x)
        queries = rotate(self.query(normed(asking.x)), asking.positions, steps, heads, span.base)
        keys = rotate(self.key(x), text.positions, steps, heads, span.base)
        visible = same_segment(asking, text)
        if span.reach is not None:
            visible &= abs(asking.positions[:, :, None] - text.positions[:, None]) <= span.reach
        return attention(queries, keys, self.value(x), visible, heads)

    def update(self, x: Float[Array, "N D"], read: Float[Array, "N D"], epsilon: float) -> Float[Array, "N D"]:
        x = x + self.mix(read)
        normed = layer_norm(self.feed_forward_norm, x, epsilon)
        return x + self.narrow(gelu(self.widen(normed)) * self.gate(normed))


class ModernBert(Transformer):
    embeddings: Embeddings
    lower: tuple[Layer, ...]
    layers: tuple[Layer, ...]
    final_norm: Norm

    def embed(self, text: Pieces) -> Float[Array, "R*T D"]:
        x = jnp.asarray(self.embeddings.pieces)[text.ids.ravel()]
        return layer_norm(self.embeddings.norm, x, self.architecture.epsilon)

    def all_but_last(self) -> tuple[Layer, ...]:
        return self.lower + self.layers

    @property
    def norm_after_layers(self) -> Norm:
        return self.final_norm

    def head(self, h: Float[Array, "Q D"]) -> Float[Array, "Q D"]:
        return super().head(layer_norm(self.final_norm, h, self.architecture.epsilon))


def _assemble(
    architecture: ModernArchitecture,
    embeddings: Embeddings,
    make_layer: Callable[[int, Span], Layer],
    final_norm: Norm,
    transform: HeadLayer | None,
) -> ModernBert:
    *layers, last = (make_layer(number, span) for number, span in enumerate(architecture.spans))
    lower, upper = tuple(layers[: architecture.frozen]), tuple(layers[architecture.frozen :])
    return ModernBert(embeddings, lower, upper, last, transform, zeros(), architecture, final_norm)


def empty(architecture: ModernArchitecture) -> ModernBert:
    """The shapes of the weights, as zeros that a checkpoint will replace."""
    width, inner = architecture.width, architecture.inner

    def layer(number: int, span: Span) -> Layer:
        norm = empty_norm(width) if number else None
        query, key, value, mix = (empty_dense(width, width) for _ in range(4))
        widen, gate, narrow = empty_dense(width, inner), empty_dense(width, inner), empty_dense(inner, width)
        return Layer(norm, query, key, value, mix, empty_norm(width), widen, gate, narrow, span)

    embeddings = Embeddings(zeros(architecture.pieces, width), empty_norm(width))
    transform = empty_head_layer(width) if architecture.has_transform else None
    return _assemble(architecture, embeddings, layer, empty_norm(width), transform)


def read_architecture(checkpoint: Checkpoint) -> ModernArchitecture:
    checkpoint.require("hidden_activation", "gelu")
    checkpoint.require("classifier_activation", "gelu")
    checkpoint.require("rope_scaling", None)
    checkpoint.require("is_causal", False)
    sizes = checkpoint.sizes(SIZES)
    if sizes["width"] // sizes["heads"] % 2:
        raise checkpoint.bad_config("an even number of units for each attention head")
    spans = {
        _GLOBAL: Span(_read_base(checkpoint, _GLOBAL, "global_rope_theta", 160_000.0), None),
        _LOCAL: Span(
            _read_base(checkpoint, _LOCAL, "local_rope_theta", 10_000.0),
            checkpoint.whole_number("local_attention", default=128) // 2,
        ),
    }
    return ModernArchitecture(
        family="modernbert",
        epsilon=checkpoint.positive_number("norm_eps", default=1e-5),
        frozen=frozen_layers(sizes["layers"]),
        spans=tuple(spans[kind] for kind in _read_layer_types(checkpoint, sizes["layers"])),
        has_transform=checkpoint.has("head.dense.weight"),
        **sizes,
    )


def _read_base(checkpoint: Checkpoint, kind: str, older_key: str, default: float) -> float:
    """transformers 5 moved it into `rope_parameters`."""
    checkpoint.require(f"rope_parameters.{kind}.rope_type", "default")
    key = f"rope_parameters.{kind}.rope_theta"
    return checkpoint.positive_number(older_key if checkpoint.setting(key) is None else key, default)


def _read_layer_types(checkpoint: Checkpoint, layers: int) -> list[str]:
    """transformers 5 lists them, and earlier versions give the period of the global ones."""
    kinds = checkpoint.setting("layer_types")
    if kinds is None:
        period = checkpoint.whole_number("global_attn_every_n_layers", default=3)
        return [_LOCAL if number % period else _GLOBAL for number in range(layers)]
    if not isinstance(kinds, list) or len(kinds) != layers or any(kind not in (_GLOBAL, _LOCAL) for kind in kinds):
        raise checkpoint.bad_config(f"layer_types, with {_GLOBAL} or {_LOCAL} for each of its {layers} layers")
    return kinds


def _split(fused: Any, parts: int) -> list[Dense]:
    """Apart, the last layer can leave out all queries but the masks'."""
    weights: list[Any] = np.array_split(fused.weight, parts, axis=1)
    biases: list[Any] = np.array_split(fused.bias, parts)
    return [Dense(weight.copy(), bias) for weight, bias in zip(weights, biases, strict=True)]


def read(checkpoint: Checkpoint, architecture: ModernArchitecture) -> ModernBert:
    def module(name: str) -> Any:
        return checkpoint.module(name, needs_bias=False)

    def layer(number: int, span: Span) -> Layer:
        norm = module(f"layers.{number}.attn_norm") if number else None
        parts = "attn.Wqkv", "attn.Wo", "mlp_norm", "mlp.Wi", "mlp.Wo"
        query_key_value, mix, second_norm, widen_gate, narrow = (module(f"layers.{number}.{part}") for part in parts)
        (query, key, value), (widen, gate) = _split(query_key_value, 3), _split(widen_gate, 2)
        return Layer(norm, query, key, value, mix, second_norm, widen, gate, narrow, span)

    return _assemble(
        architecture,
        Embeddings(checkpoint.array("embeddings.tok_embeddings.weight"), module("embeddings.norm")),
        layer,
        module("final_norm"),
        HeadLayer(module("head.dense"), module("head.norm")) if architecture.has_transform else None,
    )
