"""Temperature scaling: fitting `Params.log_temperature` on dev."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize

from casejax.data.splits import hash_fraction
from casejax.evaluation.metrics import calibration_error
from casejax.evaluation.splits import Splits, groups_of, unfinished
from casejax.inference.dispatch import concatenate_trees
from casejax.inference.predictor import Predictor
from casejax.model.kinds import Kind
from casejax.sources.records import Question
from casejax.training.mesh import across_hosts

LOG_TEMPERATURES = np.linspace(-1.3, 1.3, 53, dtype=np.float32)
_PRIOR_STRENGTH = 5
_FOLDS = 5
_ENOUGH_TO_FIT = 50


class Trials(NamedTuple):
    """Each cloze's top probability under each of `LOG_TEMPERATURES`, and whether its top answer is right."""

    confidence: np.ndarray
    right: np.ndarray


class _Sample(NamedTuple):
    trials: Trials
    kinds: np.ndarray
    """The kind that the model takes each cloze for, and so the temperatures that it gets."""
    folds: np.ndarray


def calibrate(model: Predictor, splits: Splits) -> tuple[Predictor, dict[str, float]]:
    """The model with its temperatures, and its calibration error on each sort of dev cloze, cross-fitted by group."""
    dev = {Kind.POST: splits["dev-posts"], Kind.QUESTION: splits["dev"], Kind.UNFINISHED: unfinished(splits["dev"])}
    samples = {kind: _sample(model, clozes, kind == Kind.POST) for kind, clozes in dev.items() if clozes}
    fitted_on = {kind: [sample] for kind, sample in samples.items()}
    if not model.vocabulary.stored.has_questions and Kind.QUESTION in samples:
        # Such a model takes every text for a post. Its one pair of temperatures is for the questions that users ask.
        questions = samples[Kind.QUESTION]
        has_enough = len(questions.kinds) >= _ENOUGH_TO_FIT or Kind.POST not in samples
        fitted_on = {Kind.POST: [questions] if has_enough else [questions, samples[Kind.POST]]}

    by_fold = np.stack([_fit(fitted_on, without_fold=fold) for fold in range(_FOLDS)])
    errors = {}
    for kind, sample in samples.items():
        confidence = confidence_under(sample.trials, *by_fold[sample.folds, sample.kinds].T)
        errors[kind.name.lower()] = calibration_error(confidence, sample.trials.right)
    return model.with_params(model.params.replace(log_temperature=_fit(fitted_on))), errors


def _fit(fitted_on: Mapping[Kind, list[_Sample]], without_fold: int = -1) -> np.ndarray:
    """The log-temperatures of every kind. A kind with no dev clozes has those of the kind before it."""
    log_temperature = np.zeros((len(Kind), 2), np.float32)
    for kind, samples in fitted_on.items():
        trials, _, folds = concatenate_trees(samples)
        log_temperature[kind:] = best_temperatures(Trials(*(column[folds != without_fold] for column in trials)))
    return log_temperature


def _sample(model: Predictor, questions: Sequence[Question], as_posts: bool) -> _Sample:
    questions = sorted(questions, key=lambda question: len(question.text))  # for less padding
    trials = across_hosts(functools.partial(_trials, model, as_posts), questions)
    folds = [int(hash_fraction(f"fold {group}") * _FOLDS) for group in groups_of(questions, as_posts)]
    return _Sample(trials, model.context_of(questions, as_posts).kinds, np.array(folds))


def _trials(model: Predictor, as_posts: bool, questions: Sequence[Question]) -> Trials:
    return concatenate_trees(
        try_temperatures(model.log_probs(chunk, as_posts), model.right_answers(chunk))
        for chunk in model.chunks(questions)
    )


@jax.jit
def try_temperatures(log_probs: jax.Array, answers: jax.Array) -> Trials:
    shifted = log_probs - log_probs.max(-1, keepdims=True)
    log_temperatures = jnp.asarray(LOG_TEMPERATURES, shifted.dtype)
    confidence = jax.lax.map(lambda log_t: 1 / jnp.exp(shifted * jnp.exp(-log_t)).sum(-1), log_temperatures).T
    is_right = (log_probs.argmax(-1) == answers) & ~jnp.isnan(confidence[:, 0])
    return Trials(jnp.nan_to_num(confidence), is_right)  # type: ignore[arg-type]


def confidence_under(trials: Trials, at_zero: np.ndarray | float, at_one: np.ndarray | float) -> np.ndarray:
    """The top probabilities under the log-temperatures of `predict.inverse_temperature`, by interpolation."""
    plain = trials.confidence[:, np.abs(LOG_TEMPERATURES).argmin()]
    place = np.interp(at_zero + (at_one - at_zero) * plain, LOG_TEMPERATURES, np.arange(len(LOG_TEMPERATURES)))
    low, clozes = np.minimum(place.astype(int), len(LOG_TEMPERATURES) - 2), np.arange(len(plain))
    below, above = trials.confidence[clozes, low], trials.confidence[clozes, low + 1]
    return below + (place - low) * (above - below)


def best_temperatures(trials: Trials) -> np.ndarray:
    """The two log-temperatures under which the top probability best predicts being right.

    A prior pulls both towards zero, which matters only when there are few clozes.
    """

    def cost(pair: np.ndarray) -> float:
        confidence = confidence_under(trials, *pair)
        likelihood = np.where(trials.right, confidence, 1 - confidence)
        return _PRIOR_STRENGTH * np.square(pair).sum() - np.log(np.abs(likelihood) + 1e-6).sum()

    bounds = [(LOG_TEMPERATURES[0], LOG_TEMPERATURES[-1])] * 2
    return scipy.optimize.minimize(cost, np.zeros(2), method="L-BFGS-B", bounds=bounds, options={"eps": 1e-3}).x
