"""Where right answers get lost: by stage (Bell and Curran's answer attenuation), and by frequency in training."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_BANDS = {"0": 0, "1 to 9": 1, "10 to 99": 10, "100 to 999": 100, "1,000 or more": 1000}


def funnel(passes: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """Shares of all questions, given whether each right answer passes each stage's own test.

    `alive` passed this stage and all before it, so it never grows; `lost` is its fall. `recovered` passed this stage
    after failing an earlier one, as when the language model picks an answer that no table has a count for.
    """
    before = np.ones(len(next(iter(passes.values()))), bool)
    rows = []
    for stage, passed in passes.items():
        shares = {"alive": before & passed, "lost": before & ~passed, "recovered": ~before & passed}
        rows.append({"stage": stage} | {name: float(chosen.mean()) for name, chosen in shares.items()})
        before = shares["alive"]
    return rows


def by_frequency(counts: np.ndarray, right: np.ndarray) -> list[dict[str, Any]]:
    """Accuracy in each band of `counts` that has questions."""
    bands = np.digitize(counts, list(_BANDS.values())) - 1
    return [
        {"seen": name, "questions": len(inside), "accuracy": float(inside.mean())}
        for band, name in enumerate(_BANDS)
        if len(inside := right[bands == band])
    ]
