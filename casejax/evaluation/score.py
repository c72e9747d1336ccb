"""Scoring and calibrating a trained system. Hosts that train together share the questions, so all must call."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from casejax.data.splits import hash_fraction
from casejax.evaluation.calibration import (
    Trials,
    best_temperatures,
    cross_fitted_error,
    try_temperatures,
)
from casejax.evaluation.metrics import Outcomes, reciprocal_ranks, summarise
from casejax.inference.dispatch import joined
from casejax.inference.predictor import Model
from casejax.model.batch import Kind
from casejax.model.ranking import Ranking
from casejax.sources.records import Question
from casejax.text.blank import BLANK, split_at_blank
from casejax.training.mesh import across_hosts

Splits = Mapping[str, Sequence[Question]]
"""By name: "dev", "test", "dev-posts" and "test-posts"."""

_ENOUGH_QUESTIONS = 1000
_FOLDS = 5


def is_posts(split: str) -> bool:
    return split.endswith("-posts")


def unfinished(questions: Sequence[Question]) -> list[Question]:
    """Without the words after the blank, as when someone is typing."""
    return [question._replace(text=split_at_blank(question.text)[0] + BLANK) for question in questions]


def _groups(questions: Sequence[Question], as_posts: bool) -> list[str]:
    return [question.uid if as_posts else (*question.tags, question.text)[0] for question in questions]


def outcomes(model: Model, questions: Sequence[Question], as_posts: bool = False, commonest: str = "") -> Outcomes:
    def ranked(share: Sequence[Question]) -> Ranking:
        return joined(ranking for _, ranking in model.rankings(share, 5, scored=True, as_posts=as_posts))

    answers, probabilities, ranks = across_hosts(ranked, questions)
    entity = model.vocabulary.lexicon.entity
    right = np.array([entity(question.answer) for question in questions], object)
    heads = np.array([entity(question.tags[0]) if question.tags else None for question in questions], object)
    groups = np.array(_groups(questions, as_posts), object)
    return Outcomes(ranks, answers, probabilities, groups, right == heads, right == entity(commonest))


def score_splits(model: Model, splits: Splits, commonest: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: summarise(
            outcomes(model, questions, is_posts(name), commonest["posts" if is_posts(name) else "questions"])
        )
        for name, questions in splits.items()
        if questions
    }


def dev_score(model: Model, splits: Splits) -> float:
    """What training maximises: accuracy on dev, or with few questions, reciprocal rank on those and on dev's posts."""
    if len(splits["dev"]) >= _ENOUGH_QUESTIONS:
        return float((outcomes(model, splits["dev"]).ranks == 1).mean())
    ranks = [outcomes(model, splits[name], is_posts(name)).ranks for name in ("dev", "dev-posts") if splits[name]]
    return float(reciprocal_ranks(np.concatenate(ranks)).mean()) if ranks else 0.0


def _trials(model: Model, as_posts: bool, questions: Sequence[Question]) -> Trials:
    chunks = model.chunks(questions)
    return joined(try_temperatures(model.log_probs(chunk, as_posts), model.right_answers(chunk)) for chunk in chunks)


def calibrate(model: Model, splits: Splits) -> dict[str, float]:
    """Gives the model temperatures for each kind of cloze. Returns each one's error on dev, cross-fitted by group."""
    dev = {Kind.POST: splits["dev-posts"], Kind.QUESTION: splits["dev"], Kind.UNFINISHED: unfinished(splits["dev"])}
    log_temperature, errors = np.zeros((len(Kind), 2), np.float32), {}
    for kind, questions in dev.items():
        if questions := sorted(questions, key=lambda question: len(question.text)):  # for less padding
            trials = across_hosts(functools.partial(_trials, model, kind == Kind.POST), questions)
            # A kind with no dev questions keeps those of the kind before it.
            log_temperature[kind:] = best_temperatures(trials)
            folds = np.array(
                [int(hash_fraction(f"fold {group}") * _FOLDS) for group in _groups(questions, kind == Kind.POST)]
            )
            errors[kind.name.lower()] = cross_fitted_error(trials, folds)
    model.params = model.params.replace(log_temperature=jax.device_put(log_temperature))
    return errors
