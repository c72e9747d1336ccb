"""Saving a model as a new run: whole, or for sharing, with none of its corpus's sentences."""

import tempfile
from pathlib import Path, PureWindowsPath
from typing import Any

import jax
import msgspec
import numpy as np

from casejax.config import DataConfig
from casejax.errors import InputError
from casejax.evaluation.score import score_splits
from casejax.evaluation.splits import MEASURED, SCORED_SPLITS
from casejax.inference.predictor import Predictor
from casejax.pretrained.hub import is_hub_name
from casejax.run.description import Description
from casejax.run.folder import FINGERPRINTS, QUESTIONS, SOURCES, RunFolder
from casejax.run.outputs import check_new_run, new_run
from casejax.support.files import write_json
from casejax.systems import ENCODERS


def save(model: Predictor, run: RunFolder, target: RunFolder, sentences: bool) -> None:
    """`model` came from `run`, but may have other weights."""
    check_new_run("save", target)
    if not sentences and any(collator.holds_sentences for collator in model.collators.values()):
        raise InputError(f"{model.blueprint.model.name} answers from its corpus's sentences, so it needs them")
    description, contents = run.description(), run.contents()
    model = model.with_params(jax.tree.map(lambda weight: np.asarray(weight, np.float32), model.params))
    scores = _scores(model, run)
    with tempfile.TemporaryDirectory() as scratch, new_run(target) as saved:
        if not sentences:
            # Fingerprints would tell someone who has a sentence whether it is in the corpus.
            contents = {
                name: path for name, path in contents.items() if name.split("/")[0] not in (SOURCES, FINGERPRINTS)
            }
            contents[QUESTIONS] = Path(scratch, QUESTIONS)
            write_json(contents[QUESTIONS], dict.fromkeys(SCORED_SPLITS, ()))
            description = _without_paths(description)
            scores.setdefault(MEASURED, "before its held-out text was left out, for sharing")
        saved.start(description, contents)
        saved.finish(model.params, scores)


def _without_paths(description: Description) -> Description:
    """Folders may name a user or a server. Only the last part of each path stays."""

    def last_parts(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(last_parts, value))
        return PureWindowsPath(value).name if isinstance(value, str) else value

    config, replace = description.config, msgspec.structs.replace
    data = {key: last_parts(value) for key, value in msgspec.structs.asdict(config.data).items()}
    data |= {"root": ".", "site_url": DataConfig().site_url, "keep_sources": False}
    train = replace(config.train, init_from=last_parts(config.train.init_from))
    model = replace(config.model, vectors=last_parts(config.model.vectors))
    if model.encoder not in ENCODERS and not is_hub_name(model.encoder):
        model = replace(model, encoder=f"./{last_parts(model.encoder)}")  # still a folder, whatever its name
    return replace(description, config=replace(config, data=DataConfig(**data), model=model, train=train))


def _scores(model: Predictor, run: RunFolder) -> dict[str, Any]:
    """Measured again. A run with no held-out text passes on those that it has."""
    splits = run.questions()
    if any(splits.values()):
        return score_splits(model, splits, run.description().commonest)
    is_unchanged = jax.tree.all(jax.tree.map(np.array_equal, model.params, run.params(model.params)))
    return run.final_scores() if is_unchanged else earlier_scores(run, "its weights were changed")


def earlier_scores(run: RunFolder, change: str) -> dict[str, Any]:
    """Those of `run`, marked as from before a change to it."""
    scores = run.final_scores()
    return scores | {MEASURED: f"{scores[MEASURED]}, and before {change}" if MEASURED in scores else f"before {change}"}
