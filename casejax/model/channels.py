"""Channels: the evidence log g that a question's keys find in a table, and the gates that weigh it."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from casejax.model.batch import Batch, Kind, by_kind
from casejax.model.layers import matmul
from casejax.model.look_up import look_up
from casejax.model.tables import Own, Table, row_totals

FLOOR = 1e-4
"""Added to the paper's g, which is zero for an answer never seen with the tag."""
_SMOOTHING = 3.0
_SHARPNESS = 50.0
_GATE_SLOPE = 0.01


@dataclasses.dataclass(frozen=True)
class Channel:
    """Which keys of a question to look up, and in which table."""

    name: str
    keys: str
    table: str

    @property
    def shelf(self) -> str:
        """Tables with rows of like length are stacked on the device, so that one look-up serves all their channels."""
        return "matches" if self.table in ("spelling.same", "spelling.letters") else "counts"


class Tables(struct.PyTreeNode):
    shelves: dict[str, Table]
    channels: tuple[Channel, ...] = struct.field(pytree_node=False)


def cooccurrence_log_prior(table: Table, tags: Int[Array, "Q K"], own: Own | None = None) -> Float[Array, "Q A"]:
    """log g(c, a), where g = the mean over tags c_i of #(a, c_i) / #(c_i), plus `FLOOR`.

    `tags` are rows of `table`. Empty rows, such as row 0, take no part in the mean; with no other the prior is flat.

    >>> from casejax import make_table
    >>> table = make_table(np.array([0, 0, 2]), answers=np.array([0, 2]), counts=np.array([3, 1]), size=3)
    >>> jnp.exp(cooccurrence_log_prior(table, jnp.array([[1, 0]]))).round(2)
    Array([[0.75, 0.  , 0.25]], dtype=float32)
    """
    known = (row_totals(table, tags, own) > 0).astype(jnp.float32)
    mean = known / jnp.maximum(known.sum(-1, keepdims=True), 1)
    floor = jnp.full((len(tags), len(table.rarity)), FLOOR, jnp.float32)
    return jnp.log(look_up(table, tags, mean, _unchanged, floor, own))


def _unchanged(share: Array, rarity: Array) -> Array:
    return share


def _rough_log1p(x: Array) -> Array:
    """log(1 + x), exact at powers of two and linear between them: a float's bits, read as an integer."""
    return (jax.lax.bitcast_convert_type(1 + x, jnp.int32) - (127 << 23)).astype(jnp.float32) * (math.log(2) / 2**23)


def log_evidence(share: Array, rarity: Array) -> Array:
    """log g for a gated channel: log(1 + 50 share / P(answer) ** 0.4)."""
    return _rough_log1p(share * (_SHARPNESS * rarity))


class Gates(struct.PyTreeNode):
    """Each channel's gate: a constant for the kind of cloze, plus maps of the state and of the rows' totals."""

    constant: Float[Array, "kinds G"]
    from_state: Float[Array, "D G"]
    from_sizes: Float[Array, "G G"]
    names: tuple[str, ...] = struct.field(pytree_node=False)


def init_gates(size: int, names: Sequence[str]) -> Gates:
    constant = jnp.full((len(Kind), len(names)), 0.2, jnp.float32)
    return Gates(constant, jnp.zeros((size, len(names))), jnp.zeros((len(names), len(names))), tuple(names))


def gather_keys(batch: Batch, channels: Sequence[Channel]) -> tuple[Int[Array, "Q K"], Own | None]:
    """The rows of several channels side by side, and what to leave out of them."""
    rows = jnp.concatenate([batch.rows[channel.name] for channel in channels], axis=1)
    left_out = batch.left_out
    if not left_out or not any(channel.name in left_out.counts for channel in channels):
        return rows, None
    nothing = {name: jnp.zeros((*own.shape, left_out.answers.shape[1]), jnp.uint8) for name, own in batch.rows.items()}
    counts = jnp.concatenate([left_out.counts.get(channel.name, nothing[channel.name]) for channel in channels], axis=1)
    return rows, Own(left_out.answers, counts.astype(jnp.float32))


def add_gated_evidence(
    gates: Gates,
    tables: Tables,
    batch: Batch,
    h: Float[Array, "Q D"],
    logits: Float[Array, "Q A"],
    only: Array | None = None,
) -> Float[Array, "Q A"]:
    """`logits` plus the sum over channels k of gate_k(h) log g_k. `only` is a 0 or 1 for each of `gates.names`."""
    asked, sizes = [], jnp.zeros((len(h), len(gates.names)))
    for shelf, table in tables.shelves.items():
        read = [channel for channel in tables.channels if channel.shelf == shelf and channel.name in batch.rows]
        if read:
            rows, own = gather_keys(batch, read)
            widths = [batch.rows[channel.name].shape[1] for channel in read]
            owners = np.repeat([gates.names.index(channel.name) for channel in read], widths)
            membership = np.eye(len(gates.names), dtype=np.float32)[owners]
            totals = row_totals(table, rows, own)
            # Keys of one channel overlap in what they say, so n of them count for less than n times one.
            spread = jax.lax.rsqrt(jnp.maximum(matmul((totals > 0).astype(jnp.float32), membership), 1))
            sizes += matmul(jnp.log1p(totals), membership) * spread**2
            asked.append((table, rows, own, owners, spread))

    from_question = matmul(h, gates.from_state) + matmul(sizes, gates.from_sizes)
    opened = by_kind(gates.constant, batch) + _GATE_SLOPE * from_question
    opened *= 1 if only is None else only[None]
    for table, rows, own, owners, spread in asked:
        logits = look_up(table, rows, (opened * spread)[:, owners], log_evidence, logits, own, _SMOOTHING)
    return logits
