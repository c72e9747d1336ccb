"""One table from a system's name to its encoders, channels and recipe."""

import dataclasses
import difflib
import fnmatch
from collections.abc import Callable
from pathlib import Path

from casejax.baselines import heuristics, neural
from casejax.baselines.index import Size
from casejax.baselines.ngram import ngram
from casejax.baselines.reader import gated_attention_reader, reader_recipe
from casejax.config import Config, ModelConfig, Settings, merge, to_config
from casejax.data.feeds import BAGS, SweepFeed, TopicFeed
from casejax.encoders.part import EncoderKind, simple
from casejax.errors import InputError
from casejax.model.channels import Channel
from casejax.model.encoders import init_bigru, init_topic
from casejax.training.recipes import (
    Corpus,
    gated_channels,
    gated_recipe,
    paper_channels,
    paper_recipe,
    pretrained_recipe,
)

_SIZES: dict[str, Size] = {"sd": "short", "ld": "long"}
_HEURISTICS = {"wd": heuristics.nearest, "mf-e": heuristics.most_frequent_elsewhere, "mf-i": heuristics.most_frequent}
_SCORERS = {
    **{f"{order}-gram": ngram(order) for order in (3, 4, 5)},
    **{
        f"{name}-{suffix}": heuristics.heuristic_reader(heuristic, size)
        for name, heuristic in _HEURISTICS.items()
        for suffix, size in _SIZES.items()
    },
}
_READERS = {f"ga-{suffix}": gated_attention_reader(size) for suffix, size in _SIZES.items()}

ENCODERS = {
    "bigru": simple(lambda key, model: init_bigru(key, model.word_size, model.units), SweepFeed()),
    "topic": simple(lambda key, model: init_topic(len(BAGS), model.word_size), TopicFeed()),
    "window": neural.WINDOW,
    "bigru-pt-1": neural.prepended(1),
    "bigru-pt-5": neural.prepended(5),
    "cbigru": neural.CONDITIONED,
    "tag-average": neural.AVERAGE,
    "tag-set": neural.SET,
    **_SCORERS,
    **_READERS,
}


LANGUAGE_MODEL, PRETRAINED = "model.encoder", "pretrained"


@dataclasses.dataclass(frozen=True)
class System:
    encoders: tuple[str, ...] = (LANGUAGE_MODEL,)
    channels: Callable[[Corpus], list[Channel]] = lambda corpus: []
    recipe: Callable[[Corpus], Settings] = paper_recipe
    gated: bool = False
    """Whether it learns gates. Such a system also trains on unfinished and untagged variants of the questions."""


def _untrained(corpus: Corpus) -> Settings:
    return {"train": {"epochs": 0, "finetune_epochs": 0}}


SYSTEMS = {
    "cc": System((), paper_channels, _untrained),
    "bigru": System(),
    "case-cc": System(channels=paper_channels),
    "case-gated": System((LANGUAGE_MODEL, "topic"), gated_channels, gated_recipe, gated=True),
    "case-ae": System((LANGUAGE_MODEL, "tag-average")),
    "case-se": System((LANGUAGE_MODEL, "tag-set")),
    **{name: System((name,)) for name in ("bigru-pt-1", "bigru-pt-5", "cbigru", "window")},
    **{name: System((name,), recipe=_untrained) for name in _SCORERS},
    **{name: System((name,), recipe=reader_recipe) for name in _READERS},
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
    if model.encoder in _SCORERS | _READERS:
        raise InputError(f"model.encoder is {model.encoder!r}, which is a whole system: give it as model.name")
    language = [model.encoder] if model.encoder in ENCODERS else [PRETRAINED, *["bigru"] * system.gated]
    return [name for listed in system.encoders for name in (language if listed == LANGUAGE_MODEL else [listed])]


def check_names(model: ModelConfig) -> None:
    """Refuses a mistyped system or encoder before any data is read or any hub is asked."""
    could_be_a_slip = (
        PRETRAINED in _encoder_names(model) and "/" not in model.encoder and not Path(model.encoder).exists()
    )
    if could_be_a_slip and (close := difflib.get_close_matches(model.encoder.lower(), ENCODERS, cutoff=0.75)):
        raise InputError(f"model.encoder is {model.encoder!r}, which is no folder. Did you mean {close[0]}?")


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
