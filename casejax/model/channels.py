"""Channels: the evidence log g that a question's keys find in a table."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from casejax.model.batch import LeftOut
from casejax.model.tables import Evidence, Form, Own, Table, look_up, row_totals

FLOOR = 1e-4
"""Added to the paper's g, which is zero for an answer never seen with the tag."""
_SMOOTHING = 10.0


@dataclasses.dataclass(frozen=True)
class Channel:
    """Which keys of a question to look up, in which table, and in what forms. Each form has a gate."""

    name: str
    keys: str
    table: str
    forms: tuple[str, ...]


class Tables(struct.PyTreeNode):
    tables: dict[str, Table]
    channels: tuple[Channel, ...] = struct.field(pytree_node=False)


def cooccurrence_log_prior(table: Table, tags: Int[Array, "Q K"], own: Own | None = None) -> Float[Array, "Q A"]:
    """log g(c, a), where g = the mean over tags c_i of #(a, c_i) / #(c_i), plus `FLOOR`.

    `tags` are rows of `table`. Empty rows, such as row 0, take no part in the mean; with no other the prior is flat.

    >>> import numpy as np
    >>> from casejax import make_table
    >>> table = make_table(np.array([0, 0, 2]), answers=np.array([0, 2]), counts=np.array([3, 1]), size=3)
    >>> jnp.exp(cooccurrence_log_prior(table, jnp.array([[1, 0]]))).round(2)
    Array([[0.75, 0.  , 0.25]], dtype=float32)
    """
    known = (row_totals(table, tags, own) > 0).astype(jnp.float32)
    mean = known / jnp.maximum(known.sum(-1, keepdims=True), 1)
    g = look_up(table, tags, mean, lambda count, total, _: count * (1 / jnp.maximum(total, 1e-9)), own).total()
    # Taking a whole count out of a dense row can leave a rounding error below zero.
    return jnp.log(jnp.maximum(g, 0) + FLOOR)


def _rough_log1p(x: Array) -> Array:
    """log(1 + x), exact at powers of two and linear between them: a float's bits, read as an integer."""
    return (jax.lax.bitcast_convert_type(1 + x, jnp.int32) - (127 << 23)).astype(jnp.float32) * (math.log(2) / 2**23)


FORMS: dict[str, Form] = {
    "share": lambda count, total, rarity: _rough_log1p(count * (200 / (total + _SMOOTHING))),
    "lift": lambda count, total, rarity: _rough_log1p(count * (1 / 3 / (total + _SMOOTHING)) * rarity),
    "match": lambda count, total, rarity: 4 * count,
}


def evidence(form: str, table: Table, rows: Int[Array, "Q K"], own: Own | None) -> Evidence:
    """log g for one form of one channel. The form "paper" is `cooccurrence_log_prior`."""
    if form == "paper":
        nothing = rows[:, :0]
        return Evidence(cooccurrence_log_prior(table, rows, own), nothing, nothing.astype(jnp.float32))
    known = (row_totals(table, rows, own) > 0).astype(jnp.float32)
    # Keys of one question overlap in what they say, so n of them count for less than n times one.
    weights = known if form == "match" else known * jax.lax.rsqrt(jnp.maximum(known.sum(-1, keepdims=True), 1))
    return look_up(table, rows, weights, FORMS[form], own)


def own_counts(left_out: LeftOut | None, tables: Tables) -> dict[str, Own]:
    """By channel, what to take out of its rows."""
    if not left_out:
        return {}
    slots, answers = left_out.answers.shape[-1], max(len(table.rarity) for table in tables.tables.values())
    # Padding repeats an earlier answer, so the smallest place is the real one.
    place = jax.vmap(lambda own: jnp.full(answers, slots, jnp.int16).at[own].min(jnp.arange(slots, dtype=jnp.int16)))
    places = place(left_out.answers)
    return {name: Own(left_out.answers, own.astype(jnp.float32), places) for name, own in left_out.counts.items()}
