"""Fixed shapes without padding: batches that are alike, and one layout of rows that fits them all."""

import heapq
from typing import NamedTuple

import numpy as np

from casejax.data.arrays import ragged_range

_SHORTEST_ROW = 16


def stratify(items: np.ndarray, sizes: np.ndarray, batches: int, random: np.random.Generator) -> np.ndarray:
    """Gives items to the batches in turn, in order of size, so that each gets the same mix of sizes.

    Returns [batches, places], with -1 for an empty place. Which item of a size goes where is random.
    """
    order = random.permutation(len(items))
    order = order[np.argsort(~sizes[order], kind="stable")]
    assigned = np.pad(items[order], (0, -len(items) % batches), constant_values=-1).reshape(-1, batches).T
    return assigned[random.permutation(batches)]


def balance(items: np.ndarray, costs: np.ndarray, batches: int, random: np.random.Generator) -> np.ndarray:
    """As `stratify`, but for equal costs: each item, the most expensive first, goes to the cheapest batch so far."""
    order = random.permutation(len(items))
    order = order[np.argsort(-costs[order], kind="stable")]
    loads, places = [(0, batch, 0) for batch in range(batches)], []
    for cost in costs[order].tolist():
        load, batch, size = loads[0]
        heapq.heapreplace(loads, (load + cost, batch, size + 1))
        places.append((batch, size))
    assigned = np.full((batches, max(size for _, _, size in loads)), -1, items.dtype)
    assigned[tuple(np.transpose(places))] = items[order]
    return assigned[random.permutation(batches)]


class Layout(NamedTuple):
    """A batch's n-th longest segment starts at `offsets[n]`, counted along rows of `steps` laid end to end."""

    offsets: np.ndarray
    rows: int
    steps: int

    def place(self, lengths: np.ndarray) -> np.ndarray:
        """Where each of a batch's segments starts."""
        starts = np.empty(len(lengths), np.int64)
        starts[np.argsort(-lengths, kind="stable")] = self.offsets[: len(lengths)]
        return starts


def envelope(lengths: np.ndarray) -> np.ndarray:
    """From [batches, segments] lengths: the longest that any batch's n-th longest segment is."""
    return np.sort(lengths, axis=1).max(0)[::-1]


def lay_out(lengths: np.ndarray, steps: int) -> Layout:
    """Fills row after row with the longest segment that still fits. `lengths` is an `envelope`."""
    steps = max(steps, _SHORTEST_ROW)
    left = np.bincount(lengths, minlength=steps + 1).tolist()
    following = (len(lengths) - np.cumsum(left)).tolist()
    offsets, rows = np.zeros(len(lengths), np.int64), 0
    while any(left[1:]):
        free = steps
        for length in range(steps, 0, -1):
            while left[length] and length <= free:
                offsets[following[length]] = (rows + 1) * steps - free
                following[length] += 1
                left[length] -= 1
                free -= length
        rows += 1
    return Layout(offsets, max(rows, 1), steps)


def spread(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every element of every segment: its place in the rows, its segment, and its position in that segment."""
    segments, positions = ragged_range(lengths)
    return starts[segments] + positions, segments, positions
