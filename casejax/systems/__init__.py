"""One table from a system's name to its encoders, channels and defaults."""

import dataclasses
import difflib
import fnmatch
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from casejax.baselines import heuristics, tag_encoders
from casejax.baselines.ga_reader import GatedAttentionReader
from casejax.baselines.ngram import NgramModel
from casejax.baselines.prepended_tags import PrependedTagsEncoder
from casejax.baselines.window import WindowEncoder
from casejax.config import Config, ModelConfig, Settings, merge, to_config
from casejax.data.vocabulary import Vocabulary
from casejax.encoders.base import Collator, InitCell
from casejax.encoders.bigru import BiGRUEncoder
from casejax.encoders.topic import TopicEncoder
from casejax.errors import InputError
from casejax.model.case import Prior
from casejax.model.gru import init_gru
from casejax.model.sparse import Channel
from casejax.pretrained.hub import EXAMPLE, is_hub_name
from casejax.search.index import Size
from casejax.support.files import user_path
from casejax.systems import recipes
from casejax.systems.channels import gated_channels, no_channels, paper_channels
from casejax.systems.recipes import CorpusSize

PRETRAINED = "pretrained"
CHOSEN_ENCODER = "model.encoder"
"""In a system's list of encoders, whichever that key names."""


def _pretrained(*arguments: Any) -> Collator:
    from casejax.pretrained.encoder import PretrainedEncoder

    return PretrainedEncoder(*arguments)


ENCODERS: dict[str, Callable[..., Collator]] = {
    "bigru": BiGRUEncoder,
    "topic": TopicEncoder,
    "window": WindowEncoder,
    "bigru-pt-1": partial(PrependedTagsEncoder, most_tags=1),
    "bigru-pt-5": partial(PrependedTagsEncoder, most_tags=5),
    "cbigru": tag_encoders.ConditionedEncoder,
    "tag-average": tag_encoders.AverageEncoder,
    "tag-set": tag_encoders.SetEncoder,
}
_SIZES: dict[str, Size] = {"sd": "short", "ld": "long"}
_HEURISTICS = {"wd": heuristics.nearest, "mf-e": heuristics.most_frequent_elsewhere, "mf-i": heuristics.most_frequent}
_SCORERS: dict[str, Callable[..., Collator]] = {
    **{f"{order}-gram": partial(NgramModel, order=order) for order in (3, 4, 5)},
    **{
        f"{name}-{suffix}": partial(heuristics.HeuristicReader, heuristic=heuristic, size=size)
        for name, heuristic in _HEURISTICS.items()
        for suffix, size in _SIZES.items()
    },
}
_READERS = {f"ga-{suffix}": partial(GatedAttentionReader, size=size) for suffix, size in _SIZES.items()}
_COLLATORS: dict[str, Callable[..., Collator]] = {**ENCODERS, **_SCORERS, **_READERS, PRETRAINED: _pretrained}


@dataclasses.dataclass(frozen=True)
class System:
    collators: tuple[str, ...] = (CHOSEN_ENCODER,)
    channels: Callable[[CorpusSize, ModelConfig], list[Channel]] = no_channels
    recipe: Callable[[CorpusSize], Settings] = recipes.paper_recipe
    is_gated: bool = False
    """A gated system also trains on unfinished and untagged variants of the questions."""


SYSTEMS = {
    "cc": System((), paper_channels, recipes.no_training),
    "bigru": System(),
    "case-cc": System(channels=paper_channels),
    "case-gated": System((CHOSEN_ENCODER, "topic"), gated_channels, recipes.gated_recipe, is_gated=True),
    "case-ae": System((CHOSEN_ENCODER, "tag-average")),
    "case-se": System((CHOSEN_ENCODER, "tag-set")),
    **{name: System((name,)) for name in ("bigru-pt-1", "bigru-pt-5", "cbigru", "window")},
    **{name: System((name,), recipe=recipes.no_training) for name in _SCORERS},
    **{name: System((name,), recipe=recipes.reader_recipe) for name in _READERS},
}


class Custom(NamedTuple):
    """The caller's own code. A run records that it needs some, but never where to find it."""

    cell: InitCell | None = None
    prior: Prior | None = None

    def given(self) -> tuple[str, ...]:
        return tuple(name for name, value in self._asdict().items() if value is not None)


NO_CUSTOM = Custom()


def system_of(model: ModelConfig) -> System:
    if model.name not in SYSTEMS:
        raise InputError(f"model.name is {model.name!r}; the systems are {', '.join(SYSTEMS)}")
    return SYSTEMS[model.name]


def check_names(model: ModelConfig) -> None:
    """Refuses a mistyped system or encoder before any data is read or any hub is asked."""
    system_of(model)
    encoder = model.encoder
    if encoder in _SCORERS or encoder in _READERS:
        raise InputError(f"model.encoder is {encoder!r}, which is a whole system: give it as model.name")
    if encoder in ENCODERS or is_hub_name(encoder) or (encoder and user_path(encoder).is_dir()):
        return
    close = difflib.get_close_matches(encoder.lower(), ENCODERS, cutoff=0.75)
    advice = f"Did you mean {close[0]}?" if close else f"Give bigru, window, a folder, or OWNER/NAME as in {EXAMPLE}"
    raise InputError(f"model.encoder is {encoder!r}, which is no encoder and no folder. {advice}")


def resolve(settings: Settings, corpus: CorpusSize, on_accelerator: bool = False) -> Config:
    """The user's settings over the system's recipe for this corpus and device."""
    model = to_config(settings).model
    recipe = system_of(model).recipe(corpus)
    if PRETRAINED in _collator_names(model):
        recipe = merge(recipe, recipes.pretrained_recipe(corpus))
    if on_accelerator and "batch_size" not in settings.get("train", {}):
        recipe = merge(recipe, recipes.accelerator_recipe(corpus, to_config(recipe).train))
    return to_config(merge(recipe, settings))


def _collator_names(model: ModelConfig) -> list[str]:
    """In the order of their states in h: by name, then a pretrained encoder."""
    system = system_of(model)
    names = set(system.collators) - {CHOSEN_ENCODER}
    if CHOSEN_ENCODER not in system.collators:
        return sorted(names)
    if model.encoder in ENCODERS:
        return sorted(names | {model.encoder})
    if system.is_gated:
        names.add("bigru")
    return [*sorted(names), PRETRAINED]


def _is_kept(name: str, model: ModelConfig) -> bool:
    return not any(fnmatch.fnmatchcase(name, pattern) for pattern in model.without)


def collators_of(model: ModelConfig, vocabulary: Vocabulary, custom: Custom = NO_CUSTOM) -> dict[str, Collator]:
    """A system's encoders, or its scorer. They have not read their files yet."""
    names = [name for name in _collator_names(model) if _is_kept(name, model)]
    return {name: _COLLATORS[name](model, vocabulary, custom.cell or init_gru) for name in names}


def channels_of(model: ModelConfig, corpus: CorpusSize) -> tuple[Channel, ...]:
    channels = system_of(model).channels(corpus, model)
    names = [*(channel.name for channel in channels), *_collator_names(model)]
    for pattern in model.without:
        if not fnmatch.filter(names, pattern):
            raise InputError(f"model.without: {pattern!r} matches none of {', '.join(map(repr, names))}")
    if not any(_is_kept(name, model) for name in names):
        raise InputError(f"model.without leaves nothing of {model.name}, which has only {', '.join(map(repr, names))}")
    return tuple(channel for channel in channels if _is_kept(channel.name, model))
