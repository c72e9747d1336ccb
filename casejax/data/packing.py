"""Fixed shapes without padding: batches that are alike, and one layout of rows that fits them all."""

import functools
import heapq

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from casejax.data.arrays import ragged_range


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


def envelope(lengths: np.ndarray) -> np.ndarray:
    """From [batches, segments] lengths: the longest that any batch's n-th longest segment is."""
    return np.sort(lengths, axis=1).max(0)[::-1]


@functools.partial(jax.jit, static_argnums=1)
def first_fit(lengths: Int[Array, " N"], steps: int) -> Int[Array, " N"]:
    """Where each segment starts, along rows of `steps` laid end to end. Longest first, each takes the first gap."""

    def place(used: Array, length: Array) -> tuple[Array, Array]:
        row = jnp.argmax(used + length <= steps).astype(used.dtype)
        return used.at[row].add(length), jnp.where(length > 0, row * steps + used[row], 0)

    order = jnp.argsort(lengths, descending=True)
    starts = jax.lax.scan(place, jnp.zeros_like(lengths), lengths[order])[1]
    return jnp.zeros_like(lengths).at[order].set(starts)


def spread(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every element of every segment: its place in the rows, its segment, and its position in that segment."""
    segments, positions = ragged_range(lengths)
    return starts[segments] + positions, segments, positions
