"""Temperature scaling, and how well probabilities match accuracy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

LOG_TEMPERATURES = np.linspace(-1, 1.5, 101, dtype=np.float32)
_BINS = 10
_COVERAGES = (0.1, 0.25, 0.5, 0.75, 1.0)
_PRIOR_STRENGTH = 10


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


def best_temperature(trials: Trials) -> int:
    """The place in `LOG_TEMPERATURES` under which the top probability best predicts being right.

    A prior pulls towards 1, which matters only when there are few questions.
    """
    likelihood = np.where(trials.right[:, None], trials.confidence, 1 - trials.confidence)
    return int(np.argmin(_PRIOR_STRENGTH * LOG_TEMPERATURES**2 - np.log(likelihood + 1e-6).sum(0)))


def cross_fitted_error(trials: Trials, folds: np.ndarray) -> float:
    """The calibration error when each fold takes the temperature that is best for the others."""
    confidence = np.zeros(len(folds))
    for fold in np.unique(folds):
        inside = folds == fold
        confidence[inside] = trials.confidence[inside, best_temperature(Trials(*(x[~inside] for x in trials)))]
    return calibration_error(confidence, trials.right)
