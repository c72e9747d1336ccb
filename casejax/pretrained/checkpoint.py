"""The config and the named weights of a checkpoint in transformers' layout."""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np

from casejax.errors import InputError
from casejax.model.layers import Dense
from casejax.pretrained.hub import EXAMPLE, fetch, library, read_json
from casejax.pretrained.layers import Norm

SIZES = {
    "pieces": "vocab_size",
    "positions": "max_position_embeddings",
    "width": "hidden_size",
    "inner": "intermediate_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
}
"""What most configs call the sizes of an `Architecture`."""
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"


class Checkpoint:
    """The checkpoint that `model.encoder` names. Its weights are fetched only when they are first asked about."""

    def __init__(self, encoder: str) -> None:
        self.encoder, self._config = encoder, read_json(fetch(encoder, "config.json"))
        self.model_type = self.setting("model_type")

    def setting(self, key: str, default: object = None) -> Any:
        """A value of config.json. Dots in `key` lead into its objects."""
        value: Any = self._config
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return default if value is None else value

    def require(self, key: str, supported: object) -> None:
        """`supported` is also the default."""
        if self.setting(key, supported) != supported:
            raise self.unsupported(key, supported)

    def unsupported(self, key: str, *supported: object) -> InputError:
        return InputError(
            f"model.encoder: {self.encoder} has {key} {self.setting(key)!r}, and casejax supports only "
            f"{', '.join(map(repr, supported))}; choose another model, such as {EXAMPLE}"
        )

    def bad_config(self, wanted: str) -> InputError:
        return InputError(f"model.encoder: the config.json of {self.encoder} must give {wanted}")

    def whole_number(self, key: str, default: int | None = None, least: int = 1) -> int:
        value = self.setting(key, default)
        if type(value) is not int or value < least:
            raise self.bad_config(f"{key}, a whole number from {least} up")
        return value

    def positive_number(self, key: str, default: float) -> float:
        value = self.setting(key, default)
        if type(value) not in (int, float) or not 0 < value < math.inf:
            raise self.bad_config(f"{key}, a number above 0")
        return float(value)

    def sizes(self, keys: dict[str, str]) -> dict[str, Any]:
        """`keys` is like `SIZES`."""
        sizes = {field: self.whole_number(key) for field, key in keys.items()}
        if sizes["width"] % sizes["heads"]:
            raise self.bad_config(f"a {keys['width']} that is a multiple of its {keys['heads']}")
        return sizes

    def _paths(self) -> list[Path]:
        path = fetch(self.encoder, _WHOLE, _INDEX)
        if path.name == _WHOLE:
            return [path]
        shards = read_json(path).get("weight_map")
        if not isinstance(shards, dict) or not all(map(_is_shard_name, shards.values())):
            raise InputError(f"{path} is damaged: its weight_map must name .safetensors files in the same folder")
        return [fetch(self.encoder, name) for name in sorted(set(shards.values()))]

    @functools.cached_property
    def _stored(self) -> dict[str, tuple[Any, str]]:
        """Each array's open file and its name there, by its plain name."""
        stored: dict[str, tuple[Any, str]] = {}
        for file in map(_open, self._paths()):
            names = file.keys()
            stored |= {self._plain(name): (file, name) for name in names}
        return stored

    def _plain(self, name: str) -> str:
        """A head adds a prefix, and old files say gamma and beta."""
        name = name.removeprefix(f"{self.model_type}.").removeprefix("model.")
        return name.replace(".gamma", ".weight").replace(".beta", ".bias")

    def has(self, name: str) -> bool:
        return name in self._stored

    def mismatch(self, problem: str) -> InputError:
        return InputError(f"model.encoder: {self.encoder} has {problem}: its weights do not go with its config.json")

    def array(self, name: str) -> Any:
        """As a float32 NumPy array."""
        if not self.has(name):
            raise self.mismatch(f"no weights named {name}")
        file, stored_name = self._stored[name]
        return file.get_tensor(stored_name).astype(np.float32)

    def module(self, name: str, needs_bias: bool = True) -> Any:
        """A `Norm` or a `Dense`. A bias that is neither needed nor stored is zero."""
        weight = self.array(f"{name}.weight")
        has_bias = needs_bias or self.has(f"{name}.bias")
        bias: Any = self.array(f"{name}.bias") if has_bias else np.zeros(len(weight), np.float32)
        return Norm(weight, bias) if weight.ndim == 1 else Dense(weight.T.copy(), bias)


def _is_shard_name(name: object) -> bool:
    return isinstance(name, str) and name == Path(name).name and name.endswith(".safetensors")


def _open(path: Path) -> Any:
    safetensors = library("safetensors")
    try:
        return safetensors.safe_open(path, framework="np")
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged ({error}): download or save it again") from error
