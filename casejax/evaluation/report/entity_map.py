"""The map of entities: each one's nearest neighbours, and a dot for the commonest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from casejax.evaluation.embeddings import clusters, nearest, tsne

COLUMNS, ROWS = 36, 16
"""The grid. On a phone the page swaps the two."""
_MOST_DOTS = 300
_MOST_ENTITIES = 10_000
_NEIGHBOURS = 5
_COLOURS = 8


class Entity(NamedTuple):
    name: str
    neighbours: list[int]
    """Indices into `EntityMap.entities`, nearest first."""
    cosines: list[float]


class Dot(NamedTuple):
    column: int
    row: int
    colour: int


class EntityMap(NamedTuple):
    entities: list[Entity]
    """Commonest first."""
    dots: list[Dot]
    """One for each of the first entities."""


def entity_map(names: Sequence[str], vectors: np.ndarray, mentions: np.ndarray) -> EntityMap | None:
    """None if training mentions fewer than three entities. One that it never mentions gets no dot."""
    drawn = min(_MOST_DOTS, int(np.count_nonzero(mentions)))
    if drawn < 3:
        return None
    commonest = np.argsort(-mentions, kind="stable")[:_MOST_ENTITIES]
    vectors = vectors[commonest]
    neighbours, cosines = nearest(vectors, np.arange(len(vectors)), _NEIGHBOURS)
    entities = [
        Entity(names[index], near, [round(cosine, 2) for cosine in row])
        for index, near, row in zip(commonest, neighbours.tolist(), cosines.tolist(), strict=True)
    ]
    cells, colours = _grid_cells(tsne(vectors[:drawn])), clusters(vectors[:drawn], _COLOURS)
    dots = [Dot(column, row, colour) for (column, row), colour in zip(cells.tolist(), colours.tolist(), strict=True)]
    return EntityMap(entities, dots)


def _grid_cells(points: np.ndarray) -> np.ndarray:
    """Moves points of the unit square as little as gives each a cell of its own, so that no dot hides another."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    cells = np.array(list(np.ndindex(COLUMNS, ROWS)))
    _, chosen = linear_sum_assignment(cdist(points * (COLUMNS - 1, ROWS - 1), cells, "sqeuclidean"))
    return cells[chosen]
