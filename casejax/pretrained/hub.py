"""Finds a checkpoint's files, in a folder or on Hugging Face."""

import importlib
import json
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from casejax.errors import InputError
from casejax.support.files import user_path

EXAMPLE = "distilbert/distilbert-base-uncased"
_RESAVE = "load the model and its tokenizer with transformers, call save_pretrained(FOLDER) on both, and give FOLDER"


def library(name: str) -> ModuleType:
    """One of the extra's libraries."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f'a pretrained encoder needs {name}: install casejax with its extra, as in pip install ".[pretrained]", '
            "or run pip install huggingface-hub safetensors tokenizers"
        ) from error


def is_hub_name(encoder: str) -> bool:
    """Only `owner/name` or `owner/name@revision` is asked of the hub, so that no mistyped encoder is."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*(/\w[\w.-]*)*)?", encoder))


def name_and_revision(encoder: str) -> tuple[str, str | None]:
    name, _, revision = encoder.partition("@")
    return name, revision or None


def fetch(encoder: str, *files: str) -> Path:
    """The first of `files` that the checkpoint named by `model.encoder` has."""
    if path := find(encoder, *files):
        return path
    raise InputError(f"model.encoder: {encoder} has no {' or '.join(files)}; {_RESAVE}")


def find(encoder: str, *files: str) -> Path | None:
    """As `fetch`, but None if it has none of them. A folder goes before a name on the hub."""
    folder = user_path(encoder)
    if encoder and folder.is_dir():
        return next((folder / file for file in files if (folder / file).is_file()), None)
    if folder.is_file() or not is_hub_name(encoder):
        raise InputError(f"model.encoder: {folder} is not a folder; give the folder that holds config.json")
    hub, errors = library("huggingface_hub"), library("huggingface_hub.errors")
    name, revision = name_and_revision(encoder)
    for file in files:
        try:
            return Path(hub.hf_hub_download(name, file, revision=revision))
        except errors.LocalEntryNotFoundError as error:
            # The hub is out of reach, but its cache may remember that there is no such file.
            if hub.try_to_load_from_cache(name, file, revision=revision) is None:
                raise _download_error(encoder, file, error) from error
        except errors.EntryNotFoundError:
            continue
        except Exception as error:  # each version of the hub's HTTP client has its own
            raise _download_error(encoder, file, error) from error
    return None


def _download_error(encoder: str, file: str, error: Exception) -> InputError:
    errors, cause = library("huggingface_hub.errors"), error.__cause__ or error
    status = getattr(getattr(cause, "response", None), "status_code", None)
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        missing = "model or revision" if "@" in encoder else "model"
        problem = f"Hugging Face has no such {missing} that you may read (a private one needs HF_TOKEN)"
    else:
        problem = (
            f"{file} could not be fetched from Hugging Face ({str(cause).partition('\n')[0][:120]}). "
            "Check the network, or download the model elsewhere and give its folder"
        )
    return InputError(
        f"model.encoder is {encoder!r}, which is no folder, and {problem}. "
        f"An encoder is bigru, a folder, or a name such as {EXAMPLE}"
    )


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it must hold a JSON object")
    return content
