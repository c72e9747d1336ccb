"""What lies near what among entity embeddings, which are the rows of `vectors` here.

scikit-learn takes a second to import, so each function imports what it needs.
"""

import numpy as np

_PERPLEXITY = 12
_TSNE_STEPS = 500
_WORKING_MEGABYTES = 64


def nearest(vectors: np.ndarray, seeds: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` other rows with the highest cosine to each seed row, and those cosines."""
    from sklearn import config_context
    from sklearn.neighbors import NearestNeighbors

    k = min(k, len(vectors) - 1)
    with config_context(working_memory=_WORKING_MEGABYTES):
        distances, rows = NearestNeighbors(metric="cosine").fit(vectors).kneighbors(vectors[seeds], k + 1)
    # Among equal vectors a seed need not come first, so it is moved to the end before the last is dropped.
    others = np.argsort(rows == seeds[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(rows, others, 1), 1 - np.take_along_axis(distances, others, 1)


def same_type(vectors: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Whether each row's nearest other row has its type. The mean is the paper's 1-nearest-neighbour accuracy."""
    neighbours, _ = nearest(vectors, np.arange(len(vectors)), 1)
    return types[neighbours[:, 0]] == types


def chance_of_same_type(types: np.ndarray) -> float:
    """The accuracy if each neighbour were drawn at random."""
    sizes = np.unique(types, return_counts=True)[1]
    return float((sizes * (sizes - 1)).sum() / (len(types) * (len(types) - 1)))


def tsne(vectors: np.ndarray) -> np.ndarray:
    """Points in the unit square, by exact t-SNE on the directions. For some hundreds of rows, and at least three."""
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import minmax_scale, normalize

    perplexity = min(_PERPLEXITY, len(vectors) / 3)
    # The default start, from PCA, divides by zero when all rows are equal.
    layout = TSNE(perplexity=perplexity, max_iter=_TSNE_STEPS, method="exact", init="random", random_state=0)
    return minmax_scale(layout.fit_transform(normalize(vectors)))


def clusters(vectors: np.ndarray, most: int) -> np.ndarray:
    """Each row's cluster, from 0, by Ward's method on the directions."""
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.preprocessing import normalize

    return AgglomerativeClustering(min(most, len(vectors))).fit_predict(normalize(vectors))
