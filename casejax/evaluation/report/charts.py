"""Where things go in the report's line charts. The page's template draws them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from casejax.evaluation.metrics import confidence_bins

type Points = Sequence[tuple[float, float]]

_MOST_POINTS = 300
_DEV_UNITS = {
    "accuracy": "Accuracy, from 0 to 1, on the dev questions.",
    "MRR": "MRR, from 0 to 1, on the dev questions and on clozes from the dev posts.",
    None: "From 0 to 1: accuracy if the run has 1,000 dev questions or more, "
    "and otherwise MRR on the dev questions and on clozes from the dev posts.",
}


class Axis(NamedTuple):
    title: str
    ticks: list[float]
    format: str

    def place(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class Chart(NamedTuple):
    title: str
    note: str
    x: Axis
    y: Axis
    lines: Mapping[str, Points]
    diagonal: bool = False


def round_ticks(low: float, high: float, least_step: float) -> list[float]:
    """A few round numbers that span the range.

    >>> round_ticks(3, 87, 1)
    [0, 50, 100]
    """
    rough = max((high - low) / 4, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _shares(title: str) -> Axis:
    return Axis(title, [0, 0.25, 0.5, 0.75, 1], "{:.0%}")


def calibration_charts(confidence: np.ndarray, right: np.ndarray) -> list[Chart]:
    bins = confidence_bins(confidence)
    binned = [bins == number for number in np.unique(bins)]
    surest = [confidence >= least for least in np.quantile(confidence, np.linspace(0.95, 0, 20), method="higher")]
    return [
        Chart(
            "Reliability",
            "Top answers, in ten bins by probability. Points below the diagonal mean that the model is too sure.",
            _shares("probability of the top answer"),
            _shares("accuracy"),
            {"": [(confidence[chosen].mean(), right[chosen].mean()) for chosen in binned]},
            diagonal=True,
        ),
        Chart(
            "Accuracy by share answered",
            "Accuracy when the model answers only where it is surest. The left end rests on the fewest answers.",
            _shares("share answered"),
            _shares("accuracy"),
            {"": [(chosen.mean(), right[chosen].mean()) for chosen in surest]},
        ),
    ]


def learning_charts(records: Sequence[Mapping[str, Any]], dev_metric: str | None) -> list[Chart]:
    """`dev_metric` is "accuracy" or "MRR", or None if it is not known. A system that learns nothing has no charts."""
    loss_note = "Cross-entropy on the training clozes, in nats. Lower is better. A step is one batch."
    dev_note = f"{_DEV_UNITS[dev_metric]} Higher is better, and each stage of training keeps its best weights."
    charts = []
    for key, title, note, unit in (
        ("loss", "Training loss", loss_note, "cross-entropy"),
        ("dev", "Dev score", dev_note, dev_metric or "dev score"),
    ):
        if chosen := [record for record in records if key in record]:
            values = [record[key] for record in chosen]
            x = Axis("training step", round_ticks(0, chosen[-1]["step"], 1), "{:,.0f}")
            y = Axis(unit, round_ticks(min(values), max(values), 0.01), "{:g}")
            charts.append(Chart(title, note, x, y, _lines_by_stage(chosen, key)))
    return charts


def _lines_by_stage(records: Sequence[Mapping[str, Any]], key: str) -> Mapping[str, Points]:
    """A long run is thinned to every nth record, ending on the last."""
    stride = 1 + len(records) // _MOST_POINTS
    lines: dict[str, list[tuple[float, float]]] = {}
    for record in records[(len(records) - 1) % stride :: stride]:
        lines.setdefault(record["stage"], []).append((record["step"], record[key]))
    return lines
