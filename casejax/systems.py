"""One table from a system's name to its encoders, channels and recipe."""

import dataclasses
import fnmatch
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp

from casejax.config import Config, ModelConfig, Settings, merge, to_config
from casejax.corpus.feeds import SweepFeed, TopicFeed
from casejax.corpus.keys import NGRAMS
from casejax.errors import InputError
from casejax.knob import K
from casejax.model.channels import Channel
from casejax.model.encoders import Topic, init_bigru
from casejax.part import EncoderKind, simple

ENCODERS = {
    "bigru": simple(lambda key, model: init_bigru(key, model.word_size, model.units), SweepFeed()),
    "topic": simple(lambda key, model: Topic(jnp.full(model.word_size, 0.5, jnp.float32)), TopicFeed()),
}


class Corpus(NamedTuple):
    """What a system's defaults depend on."""

    post_clozes: int
    question_clozes: int
    outside_tables: int


def _channel(keys: str, table: str, *forms: str) -> Channel:
    source, kind = table.split(".")
    place = {"outside": f"outside table {int(kind) + 1 if kind.isdigit() else ''}", "spelling": f"spelling ({kind})"}
    return Channel(f"{keys} in {place.get(source, source)}", keys, table, forms)


def _paper_channels(corpus: Corpus) -> list[Channel]:
    return [_channel("context", "posts.entities", "paper")]


def _gated_channels(corpus: Corpus) -> list[Channel]:
    sources = ["posts", "questions"] if corpus.question_clozes else ["posts"]
    topics = [f"{source}.topics" for source in sources]
    outside = [f"outside.{number}" for number in range(corpus.outside_tables)]
    both = K("forms", "share,lift").split(",")
    return [
        *(_channel(keys, table, *both) for table in topics + outside for keys in ("context", "parts", "mentions")),
        *(_channel("words", table, *both) for table in topics),
        *(
            _channel(keys, f"{source}.{keys}", *K("ngforms", "share").split(","))
            for source in sources
            for keys in NGRAMS
        ),
        *(_channel(keys, "spelling.same", "match") for keys in ("tags", "answers", "inside")),
        *(_channel(keys, "spelling.part", "match") for keys in ("parts", "mentions", "words", "neighbours")),
        _channel("initials", "spelling.letters", "match"),
        *(_channel(keys, "spelling.acronym", "match") for keys in ("tags", "neighbours")),
    ]


def _paper_recipe(corpus: Corpus) -> Settings:
    """Halving the rate every epoch would leave a small corpus a few dozen useful steps, so it gets its own schedule."""
    return _small_recipe(corpus) if corpus.post_clozes < SMALL else {}


def _small_recipe(corpus: Corpus) -> Settings:
    epochs = min(max(round(K("seen", 300_000) / max(corpus.post_clozes, 1)), 2), K("most", 12))
    train = {"batch_size": 128 if corpus.post_clozes < 50_000 else 256, "schedule": "linear", "learning_rate": 4e-3}
    return {"train": train | {"epochs": epochs, "dropout": 0.3, "finetune_dropout": 0.3}}


def _gated_recipe(corpus: Corpus) -> Settings:
    if corpus.post_clozes < SMALL:
        small = _small_recipe(corpus)["train"]
        mix = {"finetune_epochs": small["epochs"], "finetune_learning_rate": small["learning_rate"]}
        return {"train": small | mix | {"epochs": 0, "finetune_posts": corpus.post_clozes}}
    return {
        "model": {"units": 256, "word_size": 128},
        "train": {
            "schedule": "linear",
            "epochs": 2,
            "learning_rate": 3e-3,
            "dropout": 0.1,
            "finetune_epochs": 4,
            "finetune_learning_rate": 1.5e-3,
            "finetune_dropout": 0.35,
            "finetune_posts": 50_000,
        },
    }


SMALL = 200_000
"""A corpus with fewer clozes in its posts is small."""
LANGUAGE_MODEL = "model.encoder"


@dataclasses.dataclass(frozen=True)
class System:
    encoders: tuple[str, ...] = (LANGUAGE_MODEL,)
    channels: Callable[[Corpus], list[Channel]] = lambda corpus: []
    recipe: Callable[[Corpus], Settings] = _paper_recipe
    gated: bool = False
    """Whether it learns gates. Such a system also trains on unfinished and untagged variants of the questions."""


SYSTEMS = {
    "cc": System((), _paper_channels, lambda corpus: {"train": {"epochs": 0, "finetune_epochs": 0}}),
    "bigru": System(),
    "case-cc": System(channels=_paper_channels),
    "case-gated": System((LANGUAGE_MODEL, "topic"), _gated_channels, _gated_recipe, gated=True),
}


def system_of(model: ModelConfig) -> System:
    if model.name not in SYSTEMS:
        raise InputError(f"model.name is {model.name!r}; the systems are {', '.join(SYSTEMS)}")
    return SYSTEMS[model.name]


def resolve(settings: Settings, corpus: Corpus) -> Config:
    """The user's settings over the system's recipe for this corpus."""
    return to_config(merge(system_of(to_config(settings).model).recipe(corpus), settings))


def _is_kept(name: str, model: ModelConfig) -> bool:
    return not any(fnmatch.fnmatchcase(name, pattern) for pattern in model.without)


def encoders_of(model: ModelConfig) -> dict[str, EncoderKind]:
    names = [model.encoder if name == LANGUAGE_MODEL else name for name in system_of(model).encoders]
    if strangers := set(names) - ENCODERS.keys():
        raise InputError(f"model.encoder is {strangers.pop()!r}; the encoders are {', '.join(ENCODERS)}")
    return {name: ENCODERS[name] for name in names if _is_kept(name, model)}


def channels_of(model: ModelConfig, corpus: Corpus) -> tuple[Channel, ...]:
    channels = system_of(model).channels(corpus)
    names = [*(channel.name for channel in channels), *system_of(model).encoders]
    if idle := [pattern for pattern in model.without if not fnmatch.filter(names, pattern)]:
        raise InputError(f"model.without: {idle[0]!r} matches none of {', '.join(map(repr, names))}")
    return tuple(channel for channel in channels if _is_kept(channel.name, model))


def channels_on_posts(channels: tuple[Channel, ...]) -> tuple[Channel, ...]:
    """The first stage is long, so it has only the tags' counts. The other channels join for fine-tuning."""
    return tuple(
        channel
        for channel in channels
        if any(fnmatch.fnmatch(channel.name, p) for p in K("pre", "context in posts").split(","))
    )
