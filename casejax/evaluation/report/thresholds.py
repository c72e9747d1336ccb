"""The probability threshold that gives a wanted accuracy."""

from typing import NamedTuple

import numpy as np

from casejax.evaluation.metrics import interval

WANTED_ACCURACIES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
ENOUGH_ANSWERS = 30
# Only thresholds that the page can print exactly are tried, so a printed one gives the figures beside it.
_THRESHOLDS = np.arange(1000) / 1000


class Threshold(NamedTuple):
    """What comes of answering only when the top answer has at least this probability."""

    probability: float
    answered: int
    share: float
    accuracy: float
    interval: tuple[float, float]

    @property
    def is_too_few(self) -> bool:
        return self.answered < ENOUGH_ANSWERS


def lowest_threshold(wanted: float, confidence: np.ndarray, right: np.ndarray, groups: np.ndarray) -> Threshold | None:
    """The threshold that answers most questions with at least the wanted accuracy, or None if none reaches it."""
    for probability in _THRESHOLDS:
        answered = confidence >= probability
        if not answered.any():
            break
        accuracy = float(right[answered].mean())
        if accuracy >= wanted:
            bounds = interval(right[answered], groups[answered])
            return Threshold(float(probability), int(answered.sum()), float(answered.mean()), accuracy, bounds)
    return None
