"""Scoring several runs on the same questions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from casejax.data.holdout import ScoredQuestions
from casejax.errors import InputError
from casejax.evaluation.metrics import Outcomes
from casejax.evaluation.score import outcomes
from casejax.evaluation.significance import standings
from casejax.evaluation.splits import Splits, headline_split, is_posts
from casejax.inference.predictor import Predictor
from casejax.run.folder import RunFolder
from casejax.run.loading import load_parts
from casejax.support.progress import log
from casejax.training.lineup import release_memory


def compare(runs: Mapping[str, Sequence[RunFolder]], splits: Splits | None = None) -> dict[str, Any]:
    """The table, best first on dev. `runs` has each system's seeds; `splits` replaces their questions."""
    are_own = splits is None
    splits = _shared_splits([run for seeds in runs.values() for run in seeds]) if splits is None else splits
    found: dict[str, list[dict[str, Outcomes]]] = {name: [] for name in runs}
    for name, seeds in runs.items():
        for run in seeds:
            found[name].append(_score(run, splits, are_own))
            release_memory()
    columns = {}
    for split in splits:
        right = {name: np.stack([seed[split].ranks == 1 for seed in seeds]) for name, seeds in found.items()}
        columns[split] = standings(right, next(iter(found.values()))[0][split].groups)
    return {
        "questions": {split: len(questions) for split, questions in splits.items()},
        "systems": [
            {
                "name": name,
                "runs": [str(run.location) for run in runs[name]],
                "scores": {split: column[name] for split, column in columns.items()},
            }
            for name in next(iter(columns.values()))
        ],
    }


def _score(run: RunFolder, splits: Splits, are_own: bool) -> dict[str, Outcomes]:
    log.info("scoring %s", run.location)
    model = Predictor(*load_parts(run))
    if not are_own and (fingerprints := run.fingerprints()) is not None:
        for questions in splits.values():
            if seen := ScoredQuestions(questions, model.vocabulary.lexicon).trained_on(fingerprints).sum():
                log.warning("%s trained on %d of these %d questions", run.location, seen, len(questions))
    return {split: outcomes(model, questions, are_own and is_posts(split)) for split, questions in splits.items()}


def _own_splits(run: RunFolder) -> Splits:
    splits = run.questions()
    names = ("dev", "test") if headline_split(splits) == "test" else ("dev-posts", "test-posts")
    return {name: splits[name] for name in names if splits[name]}


def _shared_splits(runs: Sequence[RunFolder]) -> Splits:
    splits = _own_splits(runs[0])
    for run in runs[1:]:
        if _own_splits(run) != splits:
            raise InputError(
                f"{runs[0].location} and {run.location} have different questions, so their scores cannot be paired: "
                "give --questions FILE to score all runs on one file"
            )
    if not splits:
        raise InputError(f"{runs[0].location} has no dev or test questions; give --questions FILE")
    return splits
