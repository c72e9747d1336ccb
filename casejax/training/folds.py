"""Cross-validation by tag."""

from pathlib import Path
from typing import Any

import numpy as np

from casejax.config import Settings, merge
from casejax.errors import InputError
from casejax.evaluation.metrics import Outcomes, summarise
from casejax.evaluation.score import outcomes
from casejax.inference.predictor import Predictor
from casejax.run.folder import RunFolder
from casejax.run.loading import load_parts
from casejax.run.temporary import on_every_host
from casejax.training.mesh import all_hosts_or_none, is_leader
from casejax.training.plan import check_can_learn, plan
from casejax.training.train import train

_FOLDS = range(3, 101)


def cross_validate(settings: Settings, out: str | Path, folds: int) -> dict[str, Any] | None:
    """Trains a run for each fold of the defined tags, and scores every question in the run that never saw its tag."""
    if folds not in _FOLDS:
        raise InputError(f"--folds is {folds}: one is for test, one for dev and the rest train, so give 3 to 100")
    folder = RunFolder(out)
    by_run = {f"fold-{fold}": merge(settings, {"data": {"folds": folds, "fold": fold}}) for fold in range(folds)}
    with all_hosts_or_none():
        _check(settings, by_run, folder)

    found = {}
    for name, fold_settings in by_run.items():
        train(fold_settings, (folder / name).location)
        run = on_every_host(folder / name)
        if questions := run.questions()["test"]:
            model = Predictor(*load_parts(run))
            found[name] = outcomes(model, questions, commonest=run.description().commonest["questions"])
    if not is_leader():
        return None
    found["all folds"] = Outcomes(*map(np.concatenate, zip(*found.values(), strict=True)))
    return {name: summarise(fold) for name, fold in found.items()}


def _check(settings: Settings, by_run: dict[str, Settings], folder: RunFolder) -> None:
    """Every fold is checked before any is trained."""
    if {"folds", "fold"} & settings.get("data", {}).keys():
        raise InputError("--folds sets data.folds and data.fold itself: leave them out")
    if settings.get("train", {}).get("refit"):
        raise InputError("--folds is for scoring, and --refit for the one model that you keep: give one of them")
    if is_leader() and any(not name.startswith(".") for name in folder.entries() - by_run.keys()):
        raise InputError(f"{folder.location} holds something other than these folds: give --out a new folder")
    questions = 0
    for name, fold_settings in by_run.items():
        if is_leader():
            (folder / name).check_writable()
        planned = plan(fold_settings)
        check_can_learn(planned)
        questions += len(planned.splits["test"])
    if not questions:
        raise InputError("--folds would have no question to score: train.init_from has trained on all of them")
