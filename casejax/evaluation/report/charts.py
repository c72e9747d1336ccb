"""Where things go in the report's charts. The page's template draws them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from casejax.evaluation.calibration import confidence_bins
from casejax.evaluation.embeddings import clusters, flatten, nearest

Points = Sequence[tuple[float, float]]

MAP_SIZE = 1100, 520
_MAP_MARGIN = np.array([60, 20])
_LETTER, _LINE, _LONGEST_LABEL = 6.6, 13, 18
_COLOURS = 8
_MOST_POINTS = 300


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


class Dot(NamedTuple):
    name: str
    x: float
    y: float
    colour: int
    label: str
    """Empty where it would cover another."""
    neighbours: list[str]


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
            "On the diagonal, a probability means what it says.",
            _shares("probability of the top answer"),
            _shares("accuracy"),
            {"": [(confidence[chosen].mean(), right[chosen].mean()) for chosen in binned]},
            diagonal=True,
        ),
        Chart(
            "Accuracy against coverage",
            "What comes of answering only the surest questions.",
            _shares("questions answered"),
            _shares("accuracy"),
            {"": [(chosen.mean(), right[chosen].mean()) for chosen in surest]},
        ),
    ]


def learning_charts(records: Sequence[Mapping[str, Any]]) -> list[Chart]:
    """A line for each stage of training. A system that learns nothing has no charts."""
    charts = []
    for key, title, note in (
        ("loss", "Training loss", "Cross-entropy on the training clozes."),
        ("dev", "Dev score", "Accuracy, or with few questions MRR. Each stage keeps its best."),
    ):
        if chosen := [record for record in records if key in record]:
            lines: dict[str, list[tuple[float, float]]] = {}
            for record in chosen[:: -(1 + len(chosen) // _MOST_POINTS)][::-1]:
                lines.setdefault(record["stage"], []).append((record["step"], record[key]))
            values = [record[key] for record in chosen]
            x = Axis("step", round_ticks(0, chosen[-1]["step"], 1), "{:,.0f}")
            charts.append(Chart(title, note, x, Axis(key, round_ticks(min(values), max(values), 0.01), "{:g}"), lines))
    return charts


def entity_map(names: Sequence[str], vectors: np.ndarray) -> list[Dot]:
    """Earlier names get the first claim to room for a label, which stands above its dot."""
    if len(names) < 3:
        return []
    points = _MAP_MARGIN + flatten(vectors) * (MAP_SIZE - 2 * _MAP_MARGIN)
    colours, near = clusters(vectors, _COLOURS), nearest(vectors, np.arange(len(names)), 3)[0]
    taken: list[tuple[float, float, float]] = []
    dots = []
    for name, (x, y), colour, others in zip(names, points.round(1).tolist(), colours.tolist(), near, strict=True):
        label = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"
        reach = len(label) * _LETTER / 2 + 2
        if is_free := all(abs(y - at_y) > _LINE or abs(x - at_x) > reach + other for at_x, at_y, other in taken):
            taken.append((x, y, reach))
        dots.append(Dot(name, x, y, colour, label if is_free else "", [names[other] for other in others]))
    return dots
