"""Reads a checkpoint in transformers' layout into a `Bert`."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import msgspec
import numpy as np

from casejax.errors import InputError
from casejax.model.layers import Dense
from casejax.pretrained.bert import Architecture, Bert, Embeddings, Layer, Norm, Transform, empty_bert
from casejax.pretrained.hub import EXAMPLE, fetch, library, read_json

_STATE_SIZE = 0.25
"""The root mean square that a state is brought to: about a GRU's."""


class Family(NamedTuple):
    """What one architecture calls things."""

    sizes: dict[str, str]
    activation: str
    layer: str
    parts: tuple[str, ...]
    """In the order of `Layer`'s fields."""
    transform: tuple[str, str]


FAMILIES = {
    "bert": Family(
        {
            "width": "hidden_size",
            "inner": "intermediate_size",
            "layers": "num_hidden_layers",
            "heads": "num_attention_heads",
        },
        "hidden_act",
        "encoder.layer",
        (
            *("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
            *("attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
        ),
        ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm"),
    ),
    "distilbert": Family(
        {"width": "dim", "inner": "hidden_dim", "layers": "n_layers", "heads": "n_heads"},
        "activation",
        "transformer.layer",
        (
            *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"),
            *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
        ),
        ("vocab_transform", "vocab_layer_norm"),
    ),
}


class Checkpoint:
    """The checkpoint that `model.encoder` names. Its config is checked before its weights are fetched."""

    def __init__(self, encoder: str) -> None:
        self.encoder, self.config = encoder, read_json(fetch(encoder, "config.json"))
        self._require("model_type", *FAMILIES, default=None)
        self.family = FAMILIES[self.config["model_type"]]
        self._require(self.family.activation, "gelu", default="gelu")
        self._require("position_embedding_type", "absolute", default="absolute")
        self._require("is_decoder", False, default=False)

    def _require(self, key: str, *supported: object, default: object) -> None:
        if (value := self.config.get(key, default)) not in supported:
            raise InputError(
                f"model.encoder: {self.encoder} has {key} {value!r}, and casejax supports only "
                f"{' and '.join(map(repr, supported))}; choose a BERT or DistilBERT model, such as {EXAMPLE}"
            )

    @functools.cached_property
    def _path(self) -> Path:
        return fetch(self.encoder, "model.safetensors")

    @functools.cached_property
    def _file(self) -> Any:
        safetensors = library("safetensors")
        try:
            return safetensors.safe_open(self._path, framework="np")
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"{self._path} is damaged ({error}): download or save it again") from error

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        """The stored names, by their plain forms: a head adds a prefix, and old files say gamma and beta."""
        prefix, names = f"{self.config['model_type']}.", self._file.keys()
        return {
            name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): name for name in names
        }

    def _array(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise InputError(f"{self._path} has no weights named {name}: it does not go with its config.json")
        return self._file.get_tensor(self._names[name]).astype(np.float32)

    def architecture(self) -> Architecture:
        keys = self.family.sizes | {"pieces": "vocab_size", "positions": "max_position_embeddings"}
        if wrong := [key for key in keys.values() if not isinstance(self.config.get(key), int) or self.config[key] < 1]:
            raise InputError(f"model.encoder: the config.json of {self.encoder} must give {wrong[0]}, a whole number")
        fields = {field: self.config[key] for field, key in keys.items()}
        fields["epsilon"] = self.config.get("layer_norm_eps", 1e-12)
        fields["has_transform"] = f"{self.family.transform[0]}.weight" in self._names
        return msgspec.convert(fields, Architecture)

    def _module(self, name: str) -> Any:
        weight, bias = self._array(f"{name}.weight"), self._array(f"{name}.bias")
        return Norm(weight, bias) if weight.ndim == 1 else Dense(np.ascontiguousarray(weight.T), bias)  # type: ignore[arg-type]

    def bert(self) -> Bert:
        """The weights, as float32 NumPy arrays."""
        architecture, family = self.architecture(), self.family
        pieces: Any = self._array("embeddings.word_embeddings.weight")
        positions: Any = self._array("embeddings.position_embeddings.weight")
        if (types := "embeddings.token_type_embeddings.weight") in self._names:
            positions += self._array(types)[0]  # every piece is of the first type
        layers = [
            Layer(*(self._module(f"{family.layer}.{number}.{part}") for part in family.parts))
            for number in range(architecture.layers)
        ]
        transform = Transform(*map(self._module, family.transform)) if architecture.has_transform else None
        final = transform.norm if transform else layers[-1].output_norm
        bert = Bert(
            Embeddings(pieces, positions, self._module("embeddings.LayerNorm")),
            jax.tree.map(lambda *arrays: np.stack(arrays)[: architecture.frozen], *layers),
            jax.tree.map(lambda *arrays: np.stack(arrays)[architecture.frozen : -1], *layers),
            layers[-1],
            transform,
            np.asarray(_STATE_SIZE / np.sqrt(np.mean(final.scale**2 + final.bias**2)), np.float32),  # type: ignore[arg-type]
            architecture,
        )
        if jax.tree.map(np.shape, bert) != jax.tree.map(np.shape, jax.eval_shape(lambda: empty_bert(architecture))):
            raise InputError(f"{self._path} has weights of other sizes than its config.json gives")
        return bert
