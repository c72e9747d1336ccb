"""Typed settings: a TOML file, with dotted overrides, laid over a system's recipe."""

import difflib
import os
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import platformdirs

from casejax.errors import InputError
from casejax.support.remote import locate

Settings = dict[str, dict[str, Any]]
"""Only the keys that were given, by section."""

Count = Annotated[int, msgspec.Meta(ge=0)]
Size = Annotated[int, msgspec.Meta(ge=1)]
Rate = Annotated[float, msgspec.Meta(gt=0, le=1e30)]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Epochs = Annotated[int, msgspec.Meta(ge=0, le=1000)]
Width = Annotated[int, msgspec.Meta(ge=1, le=4096)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the config file."""


class DataConfig(Section, frozen=True):
    """Where the corpus is and how it is read. Paths are relative to `root`."""

    root: str = "."
    site: str | None = None
    site_url: str = "https://archive.org/download/stackexchange"
    site_date: str | None = None
    docstrings: tuple[str, ...] = ()
    quasar: str | None = None
    quasar_sentences: str | None = None
    quasar_tags: str | None = None
    posts: tuple[str, ...] = ()
    definitions: str | None = None
    questions: str | None = None
    candidates: str | None = None
    terms: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 3_000
    language: str | None = None
    keep_sources: bool = False
    columns: dict[str, str] = {}
    synonyms: str | None = None
    counts: tuple[str, ...] = ()
    top_threads: int | None = None
    words: Annotated[int, msgspec.Meta(ge=1, le=400_000)] = 40_000
    folds: Count = 0
    fold: Count = 0

    def path(self, name: str = "") -> Path:
        """Where to read `name`. What is at a URL is fetched first."""
        from casejax.support.fetching import local_path

        return local_path(locate(self.root, name))


class ModelConfig(Section, frozen=True):
    """The defaults here and in `TrainConfig` are the paper's. A system's recipe replaces some of them."""

    name: str = "case-gated"
    encoder: str = "bigru"
    units: Width = 100
    word_size: Width = 100
    readout: Annotated[int, msgspec.Meta(ge=0, le=8192)] = 0
    vectors: str = "skip-gram"
    prior_table: Literal["posts", "counts"] = "posts"
    prior_floor: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1e-4
    documents: Count = 0
    without: tuple[str, ...] = ()


class TrainConfig(Section, frozen=True):
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    batch_size: Size = 512
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    schedule: Literal["halving", "linear"] = "halving"
    word_updates: Literal["rows", "all"] = "rows"
    epochs: Epochs = 3
    learning_rate: Rate = 1e-3
    dropout: Share = 0.0
    finetune_epochs: Epochs = 6
    finetune_batch_size: Count = 0
    finetune_learning_rate: Rate = 5e-3
    finetune_dropout: Share = 0.1
    finetune_mix: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 1.0
    finetune_posts: Count = 0
    tag_weights: bool = False
    refit: bool = False
    init_from: str | None = None
    checkpoint_seconds: Annotated[float, msgspec.Meta(ge=0)] = 120


class Config(Section, frozen=True):
    data: DataConfig = msgspec.field(default_factory=DataConfig)
    model: ModelConfig = msgspec.field(default_factory=ModelConfig)
    train: TrainConfig = msgspec.field(default_factory=TrainConfig)


def read_settings(path: Path | str | None, overrides: Mapping[str, list[str]] = {}) -> Settings:
    """The checked settings of a file. `overrides` maps "section.key" to the words that followed it as a flag."""
    settings: Settings = {}
    if path:
        from casejax.sources.files import read_text
        from casejax.support.fetching import input_file

        try:
            settings = tomllib.loads(read_text(input_file(path)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path}: {error}") from None
        settings = check_settings(settings, f"{path}: ")
    for name, words in overrides.items():
        section, _, key = name.partition(".")
        settings = merge(settings, check_settings({section: {key: _flag_value(name, words)}}, f"--{name}: "))
    return settings


def merge(*layers: Settings) -> Settings:
    """Later layers win."""
    sections = {section for layer in layers for section in layer}
    return {name: {key: value for layer in layers for key, value in layer.get(name, {}).items()} for name in sections}


def to_config(settings: Settings) -> Config:
    return msgspec.convert(settings, Config, strict=False)


def flatten(config: Config | Settings) -> dict[str, Any]:
    """The values by dotted key, such as "train.seed"."""
    sections = msgspec.to_builtins(config)
    return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}


def _flag_value(name: str, words: list[str]) -> object:
    if name == "data.columns" and all("=" in word and not word.startswith("{") for word in words):
        return dict(word.split("=", 1) for word in words)
    if len(words) != 1:
        return words
    try:
        return tomllib.loads(f"value = {words[0]}")["value"] if words[0].startswith(("[", "{")) else words[0]
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"--{name}: {words[0]} is not a TOML list or table: {error}") from None


def check_settings(settings: Mapping[str, Any], where: str = "") -> Settings:
    """With each value in its key's type. `where` opens any message."""
    types = {
        f"{section.name}.{key.name}": key.type
        for section in msgspec.structs.fields(Config)
        for key in msgspec.structs.fields(section.type)
    }
    checked: Settings = {}
    for section, table in settings.items():
        if not isinstance(table, Mapping):
            raise InputError(f"{where}{section} must stand under one of the headings [data], [model] and [train]")
        for key, value in table.items():
            name = f"{section}.{key}"
            if name not in types:
                close = [known for known in types if known.endswith(f".{key}")] or difflib.get_close_matches(
                    name, types
                )
                advice = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(types)}"
                raise InputError(f"{where}unknown key {name}; {advice}")
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            if typing.get_origin(types[name]) is tuple and isinstance(value, str):
                value = [value]
            try:
                checked.setdefault(section, {})[key] = msgspec.convert(value, types[name], strict=False)
            except msgspec.ValidationError as error:
                raise InputError(f"{where}{name} = {value!r:.80}: {error}") from None
    return checked


def cache_folder() -> Path:
    """Where downloads, prepared data and compiled programs are kept. All of it can be made again."""
    return Path(os.environ.get("CASEJAX_CACHE") or platformdirs.user_cache_path("casejax")).absolute()
