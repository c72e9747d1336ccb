"""Whether one system is better than another on the same questions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.stats

from casejax.evaluation.metrics import interval

LEVEL = 0.05


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value. On the questions that only one of two systems got right, it is McNemar's test.

    >>> sign_test(5, 0)
    0.0625
    """
    return float(scipy.stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def standings(right: Mapping[str, np.ndarray], groups: np.ndarray) -> dict[str, dict[str, Any]]:
    """Each system's accuracy and its tests against the next best, best first. `right` holds [seeds, questions].

    The tests pair first seeds: further seeds answer the same questions, so they are not further trials.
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
            "next_best": below and {"system": below, **paired_tests(right[name][0], right[below][0], groups)},
        }
    return table


def paired_tests(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """McNemar's test, as in the paper; and since a group's questions are not independent, a sign test over groups."""
    lead = ours.astype(int) - theirs.astype(int)
    wins, losses = int((lead > 0).sum()), int((lead < 0).sum())
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], lead)
    group_wins, group_losses = int((by_group > 0).sum()), int((by_group < 0).sum())
    p, p_by_group = sign_test(wins, losses), sign_test(group_wins, group_losses)
    is_significant = wins > losses and group_wins > group_losses and max(p, p_by_group) < LEVEL
    return {"wins": wins, "losses": losses, "p": p, "p_by_group": p_by_group, "significant": is_significant}
