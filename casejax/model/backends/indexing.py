"""Gathers and scatters whose indices are known to be in range."""

import jax.numpy as jnp
from jaxtyping import Array


def take(array: Array, index: Array | tuple) -> Array:
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(array: Array, places: Array, values: Array) -> Array:
    return jnp.asarray(array).at[places].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def set_at(array: Array, places: Array, values: Array, is_set: Array) -> Array:
    """The places that `is_set` marks must all differ. The others are passed over."""
    beyond_the_end = len(array) + jnp.arange(len(places), dtype=places.dtype)
    return (
        jnp.asarray(array).at[jnp.where(is_set, places, beyond_the_end)].set(values, mode="drop", unique_indices=True)
    )
