"""The default model: CASE with many count tables, which learns from the state how much to trust each.

logits   = W readout(h) + b + the sum over channels k of gate_k(h) log g_k
log g_k  = the sum over the channel's keys of log(1 + 50 s / P(a) ** 0.4), over the root of their number
s        = #(a, key) / (#(key) + 3)
gate_k   = a constant for the kind of cloze + 0.01 (a linear map of h and of the channels' mean log(1 + #(key)))
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from casejax.model.batch import PADDING, AnyArray, Batch, LeaveOneOut, Lookup, by_kind
from casejax.model.case import LanguageModel
from casejax.model.kinds import Kind
from casejax.model.layers import matmul
from casejax.model.params import LANGUAGE_MODEL, Network
from casejax.model.sparse import Tables, add_rows, row_totals


@dataclasses.dataclass(frozen=True)
class Constants:
    """The numbers in the formulas. A run saves them, so that it keeps its answers if the defaults change."""

    smoothing: float = 3.0
    sharpness: float = 50.0
    rarity_power: float = 0.4
    """Of 1 / P(a). At 0 the evidence would be an answer's share of a row, and at 1 its lift."""
    rarity_by_table: bool = True
    """Whether P(a) is each table's own. In runs of format 1 it is that of all the tables of a stack."""
    gate_slope: float = 0.01
    """Scales the part of a gate that depends on the question."""
    pretrained_share: float = 0.75
    """The weight of a pretrained encoder's logits beside the BiGRU's."""


def answer_weights(answer_counts: np.ndarray, constants: Constants) -> np.ndarray:
    """50 / P(a) ** 0.4, from each answer's count in a table. The table's cells are stored multiplied by it."""
    smoothed = answer_counts + 1
    return (constants.sharpness * (smoothed.sum() / smoothed) ** constants.rarity_power).astype(np.float32)


def linear_log1p(x: Array) -> Array:
    """log(1 + x), exact at powers of two and linear between them: a float's bits, read as an integer."""
    bits = jax.lax.bitcast_convert_type(1 + x.astype(jnp.float32), jnp.int32)
    return (bits - (127 << 23)).astype(jnp.float32) * (math.log(2) / 2**23)


class Gates(struct.PyTreeNode):
    """Each channel's gate is a constant for the kind of cloze, plus linear maps of h and of the rows' log totals."""

    constant: Float[Array, "kinds C"]
    from_state: Float[Array, "D C"]
    from_sizes: Float[Array, "C C"]
    channels: tuple[str, ...] = struct.field(pytree_node=False)

    def places(self, lookup: Lookup) -> np.ndarray:
        """For each key of a look-up, the place of its channel."""
        return np.array([self.channels.index(name) for name in lookup.channels], np.int32)


def init_gates(state_size: int, channels: Sequence[str]) -> Gates:
    return Gates(
        constant=jnp.full((len(Kind), len(channels)), 0.2, jnp.float32),
        from_state=jnp.zeros((state_size, len(channels)), jnp.float32),
        from_sizes=jnp.zeros((len(channels), len(channels)), jnp.float32),
        channels=tuple(channels),
    )


class Gated(LanguageModel):
    kind_bias: Float[Array, "kinds A"]
    gates: Gates
    constants: Constants = struct.field(pytree_node=False)

    def states(self, batch: Batch) -> Float[Array, "Q D"]:
        if not self.encoders:  # the channels can stand alone
            return jnp.zeros((len(batch), 0), self.kind_bias.dtype)
        return super().states(batch)

    def log_f(self, batch: Batch, h: Float[Array, "Q D"]) -> Float[Array, "Q A"]:
        return super().log_f(batch, h) + by_kind(self.kind_bias, batch)

    def fuse(self, tables: Tables, batch: Batch, h: Array, log_f: Float[Array, "Q A"]) -> Float[Array, "Q A"]:
        return self.add_evidence(log_f, self.channel_weights(tables, batch, h), tables, batch)

    def channel_weights(self, tables: Tables, batch: Batch, h: Float[Array, "Q D"]) -> Float[Array, "Q C"]:
        """Each channel's gate, over the root of its number of keys: keys overlap in what they say."""
        gates = self.gates
        keys = log_totals = jnp.zeros((len(batch), len(gates.channels)), h.dtype)
        for stack, lookup in batch.lookups.items():
            totals = row_totals(tables.stacks[stack], lookup.rows, lookup.left_out).astype(h.dtype)
            membership = np.eye(len(gates.channels), dtype=h.dtype)[gates.places(lookup)]
            keys += matmul((totals > 0).astype(h.dtype), membership)
            log_totals += matmul(jnp.log1p(totals), membership)
        keys = jnp.maximum(keys, 1)
        from_question = matmul(h, gates.from_state) + matmul(log_totals / keys, gates.from_sizes)
        return (by_kind(gates.constant, batch) + self.constants.gate_slope * from_question) * jax.lax.rsqrt(keys)

    def add_evidence(
        self, logits: Float[Array, "Q A"], weights: Float[Array, "Q C"], tables: Tables, batch: Batch
    ) -> Float[Array, "Q A"]:
        """`logits` plus each key's evidence, at the weight of its channel."""
        for stack, lookup in batch.lookups.items():
            table, places = tables.stacks[stack], self.gates.places(lookup)
            divisors = row_totals(table, lookup.rows, lookup.left_out) + self.constants.smoothing
            left_out = lookup.left_out and _weighted(lookup.left_out, tables.answer_weights, places)
            logits = add_rows(logits, weights[:, places], table, lookup.rows, divisors, left_out, linear_log1p)
        return logits

    def terms(self, tables: Tables, batch: Batch) -> dict[str, Float[Array, "Q A"]]:
        h, channels = self.states(batch), self.gates.channels
        log_f, weights = self.log_f(batch, h), self.channel_weights(tables, batch, h)

        def evidence(one_hot: Array) -> Array:
            return self.add_evidence(jnp.zeros_like(log_f), weights * one_hot[None], tables, batch)

        by_channel = jax.lax.map(evidence, jnp.eye(len(channels), dtype=weights.dtype))
        return {LANGUAGE_MODEL: log_f, **dict(zip(channels, by_channel, strict=True))}


def _weighted(left_out: LeaveOneOut, weights: Float[Array, "C A"], channels: np.ndarray) -> LeaveOneOut:
    """In the units of the table's values."""
    by_channel = jnp.asarray(weights).T[left_out.answers].swapaxes(1, 2)
    return left_out._replace(counts=left_out.counts.astype(weights.dtype) * by_channel[:, channels])


class Bags(NamedTuple):
    """A few sets of words for each blank."""

    tokens: list[Int[AnyArray, "Q K"]]


class Topic(Network):
    """The pooled vectors of each bag of words: what a sentence is about, however far from the blank."""

    scales: Float[Array, "bags E"]

    @property
    def size(self) -> int:
        return self.scales.size

    def states_from_vectors(self, inputs: Bags, vectors: list[Array]) -> Float[Array, "Q bags*E"]:
        def pooled(scale: Array, tokens: Array, vectors: Array) -> Array:
            present = (tokens != PADDING).astype(vectors.dtype)[..., None]
            return scale[None] * (present * vectors).sum(1) * jax.lax.rsqrt(present.sum(1) + 1)

        return jnp.concatenate([*map(pooled, self.scales, inputs.tokens, vectors, strict=True)], axis=-1)
