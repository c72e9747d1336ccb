"""How a recurrent cell is run over many texts."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from casejax.model import backends

_TEXTS_PER_BLOCK = 128
_STEPS_PER_CHECK = 4
"""For a few texts, checking whether a step is all padding costs more than the step."""


def sigmoid(x: Array) -> Array:
    """`jax.nn.sigmoid`, by way of tanh. Bulk prediction gains 12%."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


def gather_apart(words: Float[Array, "V E"], tokens: Int[Array, "..."]) -> Float[Array, "... E"]:
    """`words[tokens]`. Fused with this gather, a cell gets no vector code under jax 0.12.

    Bulk prediction gains 63% there.
    """
    return jax.lax.optimization_barrier(words.at[tokens].get(mode="clip"))


def both_directions(scan: Callable[..., Array], forward: tuple, backward: tuple) -> tuple[Array, Array]:
    """`scan(*forward), scan(*backward)`, in one loop where their shapes allow.

    That halves an accelerator's launches, by a gain that has not been measured. A CPU trains about as fast either way.
    """
    if _shapes(forward) != _shapes(backward):
        return one_direction_at_a_time(scan, forward, backward)
    states = jax.vmap(scan)(*jax.tree.map(lambda *pair: jnp.stack(pair), forward, backward))
    return states[0], states[1]


def one_direction_at_a_time(scan: Callable[..., Array], forward: tuple, backward: tuple) -> tuple[Array, Array]:
    return scan(*forward), scan(*backward)


def _shapes(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [jnp.shape(leaf) for leaf in leaves]


def all_at_once(sweep: Callable[[Array, int], Array], tokens: Int[Array, "Q L"]) -> Float[Array, "Q H"]:
    return sweep(tokens, _STEPS_PER_CHECK)


def in_blocks_of_like_length(sweep: Callable[[Array, int], Array], tokens: Int[Array, "Q L"]) -> Float[Array, "Q H"]:
    """`all_at_once`. A CPU takes a few texts at a time, so that a short one does not wait for the longest.

    Bulk prediction gains 55%.
    """

    def in_blocks(tokens: Array) -> Array:
        padded = jnp.pad(tokens, ((0, -len(tokens) % _TEXTS_PER_BLOCK), (0, 0)))
        order = jnp.argsort(jnp.count_nonzero(padded, axis=-1))
        blocks = padded[order].reshape(-1, _TEXTS_PER_BLOCK, tokens.shape[1])
        states = jax.lax.map(lambda block: sweep(block, 1), blocks)
        return states.reshape(len(padded), -1)[jnp.argsort(order)[: len(tokens)]]

    if len(tokens) <= _TEXTS_PER_BLOCK:
        return all_at_once(sweep, tokens)
    return backends.by_platform(tokens, cpu=in_blocks, accelerator=lambda tokens: all_at_once(sweep, tokens))
