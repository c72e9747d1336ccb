"""What lies near what among entity embeddings, which are the rows of `vectors` here."""

import numpy as np

_PERPLEXITY = 12
_STEPS, _EARLY_STEPS = 400, 100


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def nearest(vectors: np.ndarray, seeds: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` other rows with the highest cosine to each seed row, and those cosines."""
    unit = _unit(vectors)
    cosines = unit[seeds] @ unit.T
    cosines[np.arange(len(seeds)), seeds] = -np.inf
    places = np.argsort(-cosines, axis=1, kind="stable")[:, : min(k, len(vectors) - 1)]
    return places, np.take_along_axis(cosines, places, 1)


def same_type(vectors: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Whether each row's nearest other row has its type. The mean is the paper's 1-nearest-neighbour accuracy."""
    blocks = np.array_split(np.arange(len(vectors)), 1 + len(vectors) // 1024)
    return types[np.concatenate([nearest(vectors, block, 1)[0][:, 0] for block in blocks])] == types


def chance_of_same_type(types: np.ndarray) -> float:
    """The accuracy if each neighbour were drawn at random."""
    sizes = np.unique(types, return_counts=True)[1]
    return float((sizes * (sizes - 1)).sum() / (len(types) * (len(types) - 1)))


def _affinities(vectors: np.ndarray) -> np.ndarray:
    """t-SNE's P: each row's Gaussian over cosine distances is bisected to the width that gives one perplexity."""
    unit, others = _unit(vectors.astype(np.float64)), ~np.eye(len(vectors), dtype=bool)
    distances = np.where(others, 1 - unit @ unit.T, 4)
    distances -= distances.min(1, keepdims=True)
    target = np.log(min(_PERPLEXITY, len(vectors) / 3))
    log_precision = np.full((len(vectors), 1), 4.0)
    for step in 4 * 0.5 ** np.arange(16):
        p = others * np.exp(-distances * np.exp(log_precision))
        p /= p.sum(1, keepdims=True)
        log_precision += step * np.sign(-(p * np.log(p + 1e-30)).sum(1, keepdims=True) - target)
    return (p + p.T) / (2 * len(p))


def flatten(vectors: np.ndarray) -> np.ndarray:
    """Points in the unit square, by exact t-SNE from a fixed start. For some hundreds of rows, and at least two."""
    p = _affinities(vectors).astype(np.float32)
    points = np.random.default_rng(0).normal(0, 1e-2, (len(p), 2)).astype(np.float32)
    velocity = np.zeros_like(points)
    for step in range(_STEPS):
        x, y = points.T
        kernel = 1 / (1 + (x[:, None] - x) ** 2 + (y[:, None] - y) ** 2)
        np.fill_diagonal(kernel, 0)
        pull = ((4 if step < _EARLY_STEPS else 1) * p - kernel / kernel.sum()) * kernel
        velocity = 0.8 * velocity - len(p) / 4 * (pull.sum(1, keepdims=True) * points - pull @ points)
        points += velocity
    return (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-12)


def clusters(vectors: np.ndarray, most: int) -> np.ndarray:
    """Each row's group, from 0, by Ward's method on the directions."""
    from scipy.cluster.hierarchy import fcluster, linkage

    return fcluster(linkage(_unit(vectors), "ward"), most, "maxclust") - 1
