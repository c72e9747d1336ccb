"""Typed settings."""

import os
from pathlib import Path

import msgspec
import platformdirs


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the config file."""


class DataConfig(Section, frozen=True):
    """Where the corpus is and how it is read. Paths are relative to `root`."""

    root: str = "."
    site: str | None = None
    site_url: str = "https://archive.org/download/stackexchange"
    docstrings: tuple[str, ...] = ()
    quasar: str | None = None
    posts: tuple[str, ...] = ()
    definitions: str | None = None
    questions: str | None = None
    candidates: str | None = None
    columns: dict[str, str] = {}
    synonyms: str | None = None
    counts: tuple[str, ...] = ()
    top_threads: int | None = None


def cache_folder() -> Path:
    """Where downloads, prepared data and compiled programs are kept. All of it can be made again."""
    return Path(os.environ.get("CASEJAX_CACHE") or platformdirs.user_cache_path("casejax")).absolute()
