"""Whether one system is better than another on the same questions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from casejax.evaluation.metrics import interval

LEVEL = 0.05


def mcnemar(wins: int, losses: int) -> float:
    """The exact two-sided p-value, given how many questions only the one system and only the other got right.

    >>> mcnemar(5, 0)
    0.0625
    """
    disputed, ways, tail = wins + losses, 1, 0
    for k in range(min(wins, losses) + 1):
        tail += ways
        ways = ways * (disputed - k) // (k + 1)
    return min(2 * tail / 2**disputed, 1.0)


def standings(right: Mapping[str, np.ndarray], groups: np.ndarray) -> dict[str, dict[str, Any]]:
    """Each system's accuracy and its test against the next best, best first. `right` holds [seeds, questions].

    The test pairs first seeds: further seeds answer the same questions, so they are not further trials.
    """
    order = sorted(right, key=lambda name: -right[name].mean())
    table = {}
    for name, below in zip(order, [*order[1:], None], strict=True):
        by_seed = right[name].mean(1)
        table[name] = {
            "accuracy": float(by_seed.mean()),
            "deviation": float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None,
            "by_seed": by_seed.tolist(),
            "interval": interval(right[name].mean(0), groups),
            "next_best": None if below is None else {"system": below, **_duel(right[name][0], right[below][0])},
        }
    return table


def _duel(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    wins, losses = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
    p = mcnemar(wins, losses)
    return {"wins": wins, "losses": losses, "p": p, "significant": wins > losses and p < LEVEL}
