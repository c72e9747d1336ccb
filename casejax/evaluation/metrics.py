"""Accuracy and its relatives."""

from typing import Any, NamedTuple

import numpy as np

_Z = 1.96
_BINS = 10
_COVERAGES = (0.1, 0.25, 0.5, 0.75, 1.0)


class Outcomes(NamedTuple):
    """How each question went."""

    ranks: np.ndarray
    """The right answer's rank from 1, or 0 if it is no candidate."""
    answers: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    """Its head tag, or its thread. The questions of a group are not independent."""
    is_head: np.ndarray
    """Whether its answer is its first tag."""
    is_commonest: np.ndarray

    def of(self, chosen: np.ndarray) -> Outcomes:
        return Outcomes(*(column[chosen] for column in self))


def interval(right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval, with the sample shrunk by the design effect of its groups."""
    p, n = right.mean(), len(right)
    variance = (np.bincount(np.unique(groups, return_inverse=True)[1], right - p) ** 2).sum() / n**2
    n = min(n, p * (1 - p) / variance) if variance > 1e-12 else len(set(groups))
    centre, spread = p + _Z**2 / (2 * n), _Z * np.sqrt(p * (1 - p) / n + _Z**2 / (4 * n**2))
    return max(float((centre - spread) / (1 + _Z**2 / n)), 0.0), min(float((centre + spread) / (1 + _Z**2 / n)), 1.0)


def reciprocal_ranks(ranks: np.ndarray) -> np.ndarray:
    return (ranks > 0) / np.maximum(ranks, 1)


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


def summarise(outcomes: Outcomes) -> dict[str, Any]:
    ranks, confidence, others = outcomes.ranks, outcomes.probabilities[:, 0], ~outcomes.is_head
    right = ranks == 1
    return {
        "questions": len(ranks),
        "accuracy": float(right.mean()),
        "interval": interval(right, outcomes.groups),
        "top5": float(((ranks >= 1) & (ranks <= 5)).mean()),
        "mrr": float(reciprocal_ranks(ranks).mean()),
        "not_head": {"questions": int(others.sum()), "accuracy": float(right[others].mean()) if others.any() else None},
        "baselines": {"commonest": float(outcomes.is_commonest.mean()), "copy_tag": float(outcomes.is_head.mean())},
        "calibration_error": calibration_error(confidence, right),
        "coverage": accuracy_by_coverage(confidence, right),
    }
