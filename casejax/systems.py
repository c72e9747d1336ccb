"""One table from a system's name to its encoders, channels and recipe."""

import dataclasses
import fnmatch
from collections.abc import Callable

import jax.numpy as jnp

from casejax.config import Config, ModelConfig, Settings, merge, to_config
from casejax.corpus.feeds import SweepFeed, TopicFeed
from casejax.errors import InputError
from casejax.model.channels import Channel
from casejax.model.encoders import Topic, init_bigru
from casejax.part import EncoderKind, simple
from casejax.recipes import Corpus, gated_channels, gated_recipe, paper_channels, paper_recipe, pretrained_recipe

ENCODERS = {
    "bigru": simple(lambda key, model: init_bigru(key, model.word_size, model.units), SweepFeed()),
    "topic": simple(lambda key, model: Topic(jnp.full(model.word_size, 0.5, jnp.float32)), TopicFeed()),
}


LANGUAGE_MODEL, PRETRAINED = "model.encoder", "pretrained"


@dataclasses.dataclass(frozen=True)
class System:
    encoders: tuple[str, ...] = (LANGUAGE_MODEL,)
    channels: Callable[[Corpus], list[Channel]] = lambda corpus: []
    recipe: Callable[[Corpus], Settings] = paper_recipe
    gated: bool = False
    """Whether it learns gates. Such a system also trains on unfinished and untagged variants of the questions."""


SYSTEMS = {
    "cc": System((), paper_channels, lambda corpus: {"train": {"epochs": 0, "finetune_epochs": 0}}),
    "bigru": System(),
    "case-cc": System(channels=paper_channels),
    "case-gated": System((LANGUAGE_MODEL, "topic"), gated_channels, gated_recipe, gated=True),
}


def system_of(model: ModelConfig) -> System:
    if model.name not in SYSTEMS:
        raise InputError(f"model.name is {model.name!r}; the systems are {', '.join(SYSTEMS)}")
    return SYSTEMS[model.name]


def resolve(settings: Settings, corpus: Corpus) -> Config:
    """The user's settings over the system's recipe for this corpus."""
    model = to_config(settings).model
    pretrained = pretrained_recipe(corpus) if PRETRAINED in _encoder_names(model) else {}
    return to_config(merge(system_of(model).recipe(corpus), pretrained, settings))


def _is_kept(name: str, model: ModelConfig) -> bool:
    return not any(fnmatch.fnmatchcase(name, pattern) for pattern in model.without)


def _encoder_names(model: ModelConfig) -> list[str]:
    """Any `model.encoder` that is not in the table is pretrained. In a gated system, the BiGRU stays beside it."""
    system = system_of(model)
    language = [model.encoder] if model.encoder in ENCODERS else [PRETRAINED, *["bigru"] * system.gated]
    return [name for listed in system.encoders for name in (language if listed == LANGUAGE_MODEL else [listed])]


def encoders_of(model: ModelConfig) -> dict[str, EncoderKind]:
    def kind(name: str) -> EncoderKind:
        if name != PRETRAINED:
            return ENCODERS[name]
        from casejax.pretrained.part import KIND

        return KIND

    return {name: kind(name) for name in _encoder_names(model) if _is_kept(name, model)}


def channels_of(model: ModelConfig, corpus: Corpus) -> tuple[Channel, ...]:
    channels = system_of(model).channels(corpus)
    names = [*(channel.name for channel in channels), *_encoder_names(model)]
    if idle := [pattern for pattern in model.without if not fnmatch.filter(names, pattern)]:
        raise InputError(f"model.without: {idle[0]!r} matches none of {', '.join(map(repr, names))}")
    return tuple(channel for channel in channels if _is_kept(channel.name, model))
