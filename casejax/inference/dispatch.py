"""Sends encoded questions to this host's devices, and brings their rankings back."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from casejax.encoders.base import Collator
from casejax.inference.folding import fold_word_vectors
from casejax.model.backends.compiler import compiler_options
from casejax.model.batch import Batch
from casejax.model.params import Params
from casejax.model.predict import Ranking, best_answers, predict
from casejax.model.sparse import Tables
from casejax.training.mesh import AXIS, make_mesh, replicated

_LOGITS_AT_ONCE = 2**24
_CHUNK = 2048
_SCORED_AT_ONCE = 256

type _Layout = tuple[Any, tuple[tuple[tuple[int, ...], np.dtype], ...]]
"""A batch's tree, and each array's shape for one question and its type."""


def log_probs_of(params: Params, tables: Tables, batch: Batch) -> np.ndarray:
    """`predict`, on one device."""
    return np.asarray(_jitted(_predict_packed)(params, tables, *_pack(batch)))


def _pack(batch: Batch) -> tuple[list[np.ndarray], _Layout]:
    """One array of each type: for a few questions, a transfer costs more than the look-ups that it serves."""
    leaves, tree = jax.tree.flatten(batch)
    columns: dict[np.dtype, list[np.ndarray]] = {}
    for leaf in leaves:
        columns.setdefault(leaf.dtype, []).append(leaf if leaf.ndim == 2 else leaf.reshape(len(leaf), -1))
    packed = [np.concatenate(arrays, axis=1) for arrays in columns.values()]
    return packed, (tree, tuple([(leaf.shape[1:], leaf.dtype) for leaf in leaves]))


def _unpack(packed: list[jax.Array], layout: _Layout) -> Batch:
    tree, specs = layout
    dtypes = dict.fromkeys(dtype for _, dtype in specs)
    unread, leaves = dict(zip(dtypes, packed, strict=True)), []
    for shape, dtype in specs:
        width = math.prod(shape)
        leaf, unread[dtype] = unread[dtype][:, :width], unread[dtype][:, width:]
        leaves.append(leaf.reshape(len(leaf), *shape))
    return tree.unflatten(leaves)


@functools.cache
def _jitted(function: Callable, *static: str) -> Callable:
    """Made on first use, as the options need a backend."""
    return jax.jit(function, static_argnames=("layout", *static), compiler_options=compiler_options())


def _predict_packed(params: Params, tables: Tables, packed: list, layout: _Layout) -> jax.Array:
    return predict(params, tables, _unpack(packed, layout))


class Wanted(NamedTuple):
    """What `best_answers` takes beside the questions."""

    top_k: int
    right: np.ndarray | None = None
    shortlist: np.ndarray | None = None


def _rank_packed(
    weights: tuple[Params, Tables],
    packed: list,
    layout: _Layout,
    right: Any,
    shortlist: Any,
    top_k: int,
    mesh: Mesh | None,
) -> Ranking:
    def rank_shard(weights: tuple[Params, Tables], packed: list, right: Any, shortlist: Any) -> Ranking:
        return best_answers(*weights, _unpack(packed, layout), top_k, right, shortlist)

    copied, split = jax.P(), jax.P(AXIS)
    specs: Any = {"in_specs": (copied, split, split, copied), "out_specs": split, "check_vma": False}
    return (jax.shard_map(rank_shard, mesh=mesh, **specs) if mesh else rank_shard)(weights, packed, right, shortlist)


class Dispatcher:
    """Ranks many questions, in batches of a few fixed sizes that are split over the devices."""

    def __init__(self, answers: int, collators: Iterable[Collator]) -> None:
        size = max(min(_CHUNK, _LOGITS_AT_ONCE // power_of_two(answers), *(each.batch_size for each in collators)), 8)
        self.batch_size = size * (1 if jax.default_backend() == "cpu" else 4) * jax.local_device_count()
        self.chunk_size = max(self.batch_size, _CHUNK)
        """How many questions to give `start` at a time."""
        self.scoring_size = min(self.batch_size, _SCORED_AT_ONCE * jax.local_device_count())
        """Scoring has one size of batch for splits of all sizes: compiling another takes longer than they do."""
        self._weights: tuple[Params, Tables, Any] | None = None

    def start(
        self,
        params: Params,
        tables: Tables,
        encode: Callable[[np.ndarray], Batch],
        lengths: np.ndarray,
        wanted: Wanted,
    ) -> Callable[[], Ranking]:
        """Sets the devices to work, and returns a function that waits. `encode` is given questions of like length."""
        devices = jax.local_device_count()
        mesh = make_mesh(jax.local_devices()) if devices > 1 else None
        size = min(self.batch_size, power_of_two(-(-len(lengths) // devices)) * devices)
        size = size if wanted.right is None else self.scoring_size
        # The shortest question is the cheapest padding.
        order = np.pad(np.argsort(lengths, kind="stable"), (-len(lengths) % size, 0), mode="edge")
        weights = self._placed(params, tables, mesh, is_bulk=wanted.right is None and len(lengths) >= self.chunk_size)
        rank, (top_k, right, shortlist) = _jitted(_rank_packed, "top_k", "mesh"), wanted
        rankings = [
            rank(weights, *_pack(encode(chosen)), None if right is None else right[chosen], shortlist, top_k, mesh)
            for chosen in order.reshape(-1, size)
        ]
        places = np.empty(len(lengths), np.int64)
        places[order] = np.arange(len(order))
        return lambda: jax.tree.map(lambda rows: rows[places], concatenate_trees(jax.device_get(rankings)))

    def _placed(self, params: Params, tables: Tables, mesh: Mesh | None, is_bulk: bool) -> tuple[Params, Tables]:
        """From the first call in bulk on, word vectors are folded into the encoders, and each device keeps its copy."""
        if self._weights and self._weights[0] is params and self._weights[1] is tables:
            return self._weights[2]
        weights = fold_word_vectors(params) if is_bulk else params, tables
        weights = replicated(weights, mesh) if mesh else weights
        if is_bulk:
            self._weights = params, tables, weights
        return weights


def concatenate_trees(parts: Iterable[Any]) -> Any:
    """Pytrees of one structure, as one whose arrays hold their rows end to end."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def power_of_two(size: int) -> int:
    """The least one that is no smaller than `size`."""
    return 1 << max(size - 1, 0).bit_length()
