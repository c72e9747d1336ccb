"""One table from a family of checkpoints to its network, and from a checkpoint or a run's files to its family."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import msgspec
import numpy as np

from casejax.pretrained import bert, modernbert
from casejax.pretrained.checkpoint import Checkpoint
from casejax.pretrained.splitter import ByteSplitter, Splitter
from casejax.pretrained.transformer import STATE_RMS, Architecture, Transformer


class Family(NamedTuple):
    model_types: tuple[str, ...]
    read_architecture: Callable[[Checkpoint], Architecture]
    read: Callable[[Checkpoint, Any], Transformer]
    """All the weights but `gain`."""
    empty: Callable[[Any], Transformer]
    architecture: type[Architecture] = Architecture
    splitter: type[Splitter] = ByteSplitter
    starts_from_decoder: bool = True
    """Whether the output layer starts by `start.from_decoder`, or else by `start.from_embeddings`."""


_BERT = bert.read_architecture, bert.read, bert.empty
FAMILIES = {
    "bert": Family(("bert", "distilbert"), *_BERT, splitter=Splitter, starts_from_decoder=False),
    "roberta": Family(("roberta",), *_BERT),
    "modernbert": Family(
        ("modernbert",), modernbert.read_architecture, modernbert.read, modernbert.empty, modernbert.ModernArchitecture
    ),
}


def family_of(checkpoint: Checkpoint) -> Family:
    for family in FAMILIES.values():
        if checkpoint.model_type in family.model_types:
            return family
    raise checkpoint.unsupported("model_type", *(name for family in FAMILIES.values() for name in family.model_types))


def read_network(checkpoint: Checkpoint) -> Transformer:
    """The weights, as float32 NumPy arrays."""
    family = family_of(checkpoint)
    architecture = family.read_architecture(checkpoint)
    network, expected = family.read(checkpoint, architecture), jax.eval_shape(lambda: family.empty(architecture))
    if jax.tree.map(np.shape, network) != jax.tree.map(np.shape, expected):
        raise checkpoint.mismatch("weights of other sizes than it should")
    norm = network.last_norm
    return network.replace(gain=np.asarray(STATE_RMS / np.sqrt(np.mean(norm.scale**2 + norm.bias**2)), np.float32))


def load_architecture(path: Path) -> Architecture:
    """From a run's architecture.json."""
    content = path.read_bytes()
    family = msgspec.json.decode(content, type=Architecture).family
    if family not in FAMILIES:
        raise ValueError(f"its encoder is of the family {family!r}, which this version of casejax does not know")
    return msgspec.json.decode(content, type=FAMILIES[family].architecture)
