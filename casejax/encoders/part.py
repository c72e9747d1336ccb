"""How an encoder plugs in."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jax

from casejax.config import Config, ModelConfig
from casejax.data.feeds import Feed
from casejax.data.vocabulary import Vocabulary
from casejax.model.encoders import Encoder
from casejax.model.fusion import Params

if TYPE_CHECKING:
    from casejax.data.prepared import Prepared


class Part(NamedTuple):
    """An encoder's two halves: its weights, and the feed that lays out its input."""

    init: Callable[[jax.Array], Encoder]
    """Random weights. Loading a run traces it for their shapes."""
    feed: Feed
    start: Callable[[Params], Params] = lambda params: params
    """Called once before training, on NumPy arrays, to put in weights that are not random."""
    reads_words: bool = True


class EncoderKind(NamedTuple):
    open: Callable[[ModelConfig, Vocabulary, Path], Part]
    """Is given the folder that `gather` filled."""
    gather: Callable[[Config, "Prepared", Path], None] = lambda config, prepared, folder: None
    """Writes any files that the encoder needs beside its weights. The run folder keeps a copy."""
    reads_all_posts: bool = True
    """If not, it sits out the first stage and joins for fine-tuning."""


def simple(init: Callable[[jax.Array, ModelConfig], Encoder], feed: Feed) -> EncoderKind:
    """An encoder that needs only the sizes in `[model]`."""
    return EncoderKind(lambda model, vocabulary, folder: Part(lambda key: init(key, model), feed))
