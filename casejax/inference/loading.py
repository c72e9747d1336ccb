"""From a run folder to something that answers."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp

from casejax.config import ModelConfig
from casejax.data.shelves import Shelves
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.part import Part
from casejax.errors import InputError
from casejax.inference.predictor import Model
from casejax.model.channels import Channel
from casejax.model.fusion import Params, init_params
from casejax.run.folder import RunFolder
from casejax.run.trees import load_tree
from casejax.systems import encoders_of, system_of

WORD_SCALE = 0.4


def fresh_params(
    model: ModelConfig, parts: Mapping[str, Part], vocabulary: Vocabulary, channels: Sequence[Channel], seed: int = 0
) -> Params:
    words_key, head_key, *keys = jax.random.split(jax.random.key(seed), 2 + len(parts))
    encoders = {name: part.init(key) for (name, part), key in zip(parts.items(), keys, strict=True)}
    shape = vocabulary.stored.vectors, model.word_size
    words = (
        WORD_SCALE * jax.random.normal(words_key, shape)
        if any(part.reads_words for part in parts.values())
        else jnp.zeros((0, 0))
    )
    gated = [channel.name for channel in channels if system_of(model).gated]
    return init_params(head_key, words, encoders, len(vocabulary.answers), gated, model.readout)


def load_weights(run: RunFolder) -> tuple[Vocabulary, dict[str, Part], Params]:
    description = run.description()
    if not run.weights.exists():
        raise InputError(f"{run.path} has not finished training: run the same train command again to carry on")
    model, vocabulary, parts = description.config.model, run.vocabulary(), {}
    for name, kind in encoders_of(model).items():
        with run.reading(f"encoders/{name}") as assets:
            parts[name] = kind.open(model, vocabulary, assets)
    template = jax.eval_shape(lambda: fresh_params(model, parts, vocabulary, description.channels))
    return vocabulary, parts, load_tree(run.weights)(template)


def load(path: str | Path) -> Model:
    """Opens a run folder. It needs nothing outside that folder, and runs no code from it."""
    run = RunFolder(path)
    description = run.description()

    def shelves() -> Shelves:
        counts = {table: run.counts(table) for table in {channel.table for channel in description.channels}}
        return Shelves(description.channels, counts, len(description.mentions))

    # Laying out the tables is NumPy's work, and the rest is Python's, so the two overlap.
    with ThreadPoolExecutor(1) as pool:
        laid_out = pool.submit(shelves)
        vocabulary, parts, params = load_weights(run)
        return Model(vocabulary, {name: part.feed for name, part in parts.items()}, laid_out.result(), params)
