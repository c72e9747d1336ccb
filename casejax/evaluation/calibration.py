"""Temperature scaling, and how well probabilities match accuracy."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

LOG_TEMPERATURES = np.linspace(-1.3, 1.3, 53, dtype=np.float32)
_BINS = 10
_COVERAGES = (0.1, 0.25, 0.5, 0.75, 1.0)
_PRIOR_STRENGTH = 5


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * _BINS).astype(int), _BINS - 1)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between the top answer's probability and its accuracy, over ten bins of equal width."""
    return float(np.abs(np.bincount(confidence_bins(confidence), confidence - right)).sum() / len(right))


def accuracy_by_coverage(confidence: np.ndarray, right: np.ndarray) -> list[dict[str, float]]:
    """What comes of answering only when the top probability is at least a threshold."""
    thresholds = sorted({*np.quantile(confidence, 1 - np.array(_COVERAGES), method="higher").tolist()}, reverse=True)
    answered = {threshold: confidence >= threshold for threshold in thresholds}
    return [
        {"threshold": threshold, "coverage": float(chosen.mean()), "accuracy": float(right[chosen].mean())}
        for threshold, chosen in answered.items()
    ]


class Trials(NamedTuple):
    """Each question's top probability under each of `LOG_TEMPERATURES`, and whether its top answer is right."""

    confidence: np.ndarray
    right: np.ndarray


@jax.jit
def try_temperatures(log_probs: jax.Array, answers: jax.Array) -> Trials:
    behind = log_probs - log_probs.max(-1, keepdims=True)
    confidence = jax.lax.map(lambda log_t: 1 / jnp.exp(behind * jnp.exp(-log_t)).sum(-1), jnp.asarray(LOG_TEMPERATURES))
    return Trials(confidence.T, log_probs.argmax(-1) == answers)  # type: ignore[arg-type]


def confidence_under(trials: Trials, unsure: float, sure: float) -> np.ndarray:
    """The top probabilities when the log-temperature runs from `unsure` to `sure` with the uncalibrated one."""
    plain = trials.confidence[:, np.abs(LOG_TEMPERATURES).argmin()]
    place = np.interp(unsure + (sure - unsure) * plain, LOG_TEMPERATURES, np.arange(len(LOG_TEMPERATURES)))
    low, questions = np.minimum(place.astype(int), len(LOG_TEMPERATURES) - 2), np.arange(len(plain))
    below, above = trials.confidence[questions, low], trials.confidence[questions, low + 1]
    return below + (place - low) * (above - below)


def best_temperatures(trials: Trials) -> tuple[float, float]:
    """The two log-temperatures under which the top probability best predicts being right.

    A prior pulls both towards zero, which matters only when there are few questions.
    """

    def cost(pair: tuple[float, float]) -> float:
        confidence = confidence_under(trials, *pair)
        likelihood = np.where(trials.right, confidence, 1 - confidence)
        return _PRIOR_STRENGTH * np.square(pair).sum() - np.log(np.abs(likelihood) + 1e-6).sum()

    best = 0.0, 0.0
    for step in 0.3, 0.1, 0.025:
        best = min(itertools.product(*(centre + step * np.arange(-3, 4) for centre in best)), key=cost)  # type: ignore
    return best


def cross_fitted_error(trials: Trials, folds: np.ndarray) -> float:
    """The calibration error when each fold takes the temperatures that are best for the others."""
    confidence = np.zeros(len(folds))
    for fold in np.unique(folds):
        own, others = (Trials(*(x[chosen] for x in trials)) for chosen in (folds == fold, folds != fold))
        confidence[folds == fold] = confidence_under(own, *best_temperatures(others))
    return calibration_error(confidence, trials.right)
