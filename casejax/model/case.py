"""CASE-CC, from section 3 of "Answering Cloze-style Software Questions Using Stack Overflow" (Winston et al.).

For a question q with its blank at position i, and its tags c:

    h           = [forward state at i - 1; backward state at i + 1]     `state_at_blank`, `states_at_blanks`
    log f(q, .) = W h + b                                               `LanguageModel.log_f`
    g(c, a)     = the mean over the tags c_i of #(a, c_i) / #(c_i)      `cooccurrence_log_prior`
    P(. | q, c) = softmax(log f(q, .) + log g(c, .))                    `Case.fuse`

The learnt bias b stands in for the paper's - log P(a). The variants of appendix B are in `baselines/`.
"""

from collections import OrderedDict
from collections.abc import Callable

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from casejax.model.batch import Batch, LeaveOneOut, Packed, Sides
from casejax.model.gru import Cell, bidirectional_scan, last_state
from casejax.model.layers import Dense, Identity
from casejax.model.params import LANGUAGE_MODEL, Network, Params
from casejax.model.sparse import Table, Tables, add_rows, row_totals

DEFAULT_FLOOR = 1e-4

type Prior = Callable[[Table, Int[Array, "Q K"], LeaveOneOut | None], Float[Array, "Q A"]]


def state_at_blank(
    forward: Cell, backward: Cell, words: Float[Array, "V E"], sides: Int[Array, "Q 2 L"]
) -> Float[Array, "Q 2*H"]:
    """h, for texts with one blank each: both directions read up to the blank, and stop.

    `sides` holds the words before and after the blank as rows of `words`, nearest first, then zeros.

    >>> import casejax, jax
    >>> gru = casejax.init_gru(jax.random.key(0), inputs=3, units=5)
    >>> state_at_blank(gru, gru, jnp.ones((9, 3)), jnp.array([[[4, 2, 7], [8, 0, 0]]])).shape
    (1, 10)
    """
    before, after = last_state(forward, words, sides[:, 0]), last_state(backward, words, sides[:, 1])
    return jnp.concatenate([before, after], axis=-1)


def states_at_blanks(
    forward: Cell, backward: Cell, vectors: Float[Array, "2 T R E"], packed: Packed
) -> Float[Array, "Q 2*H"]:
    """h, for training. A state beside a word has not read that word, so one scan serves all of a sentence's blanks."""
    directions = bidirectional_scan(forward, backward, tuple(vectors), tuple(packed.segments))
    beside_blanks = [
        states.reshape(-1, states.shape[-1]).at[neighbors].get(mode="fill", fill_value=0)
        for states, neighbors in zip(directions, packed.neighbors, strict=True)
    ]
    return jnp.concatenate(beside_blanks, axis=-1)


def cooccurrence_log_prior(
    table: Table, tags: Int[Array, "Q K"], left_out: LeaveOneOut | None = None, floor: float = DEFAULT_FLOOR
) -> Float[Array, "Q A"]:
    """log(g(c, a) + floor), where g is the mean over the tags c_i of #(a, c_i) / #(c_i).

    `tags` are rows of `table`. A row that is empty, as row 0 is, or beyond the table takes no part in the mean, and
    with no other the prior is flat. In training, `left_out` is what each example itself added to the counts.

    >>> import casejax
    >>> table = casejax.make_table(starts=[0, 0, 2], answers=[0, 2], counts=[3, 1], size=3)
    >>> jnp.exp(cooccurrence_log_prior(table, jnp.array([[1, 0]]))).round(2)
    Array([[0.75, 0.  , 0.25]], dtype=float32)
    """
    tags = table.valid_rows(tags)
    totals = row_totals(table, tags, left_out)
    is_known = (totals > 0).astype(totals.dtype)
    mean_weights = is_known / jnp.maximum(is_known.sum(-1, keepdims=True), 1)
    floors = jnp.full((len(tags), table.size), floor, totals.dtype)
    # With dense counts [tags, A], this would be floor + (mean_weights * counts[tags] / totals), summed over the tags.
    g = add_rows(floors, mean_weights, table, tags, totals, left_out)
    return jnp.log(jnp.maximum(g, jnp.finfo(g.dtype).tiny))


class BiRNN(Network):
    """The paper's encoder, when its cells are GRUs."""

    forward: Cell
    backward: Cell

    @property
    def size(self) -> int:
        return self.forward.units + self.backward.units

    def states(self, inputs: Sides, words: Float[Array, "V E"]) -> Float[Array, "Q 2*H"]:
        return state_at_blank(self.forward, self.backward, words, inputs.tokens)

    def states_from_vectors(self, inputs: Packed, vectors: Float[Array, "2 T R E"]) -> Float[Array, "Q 2*H"]:
        return states_at_blanks(self.forward, self.backward, vectors, inputs)


class LanguageModel(Params):
    """f alone: the paper's BiGRU baseline. There it has one encoder, a `BiRNN`, and its readout is the identity."""

    words: Float[Array, "V E"]
    encoders: OrderedDict[str, Network]
    readout: Dense | Identity
    output: Dense | Identity

    def states(self, batch: Batch) -> Float[Array, "Q D"]:
        """h: the encoders' states, concatenated."""
        states = [encoder.states(batch.inputs[name], self.words) for name, encoder in self.encoders.items()]
        return jnp.concatenate(states, axis=-1)

    def log_f(self, batch: Batch, h: Float[Array, "Q D"]) -> Float[Array, "Q A"]:
        return self.output(self.readout(h))

    def fuse(self, tables: Tables, batch: Batch, h: Array, log_f: Float[Array, "Q A"]) -> Float[Array, "Q A"]:
        return log_f

    def logits(self, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
        h = self.states(batch)
        return self.fuse(tables, batch, h, self.log_f(batch, h))


class Case(LanguageModel):
    """CASE-CC: f times g."""

    prior: Prior = struct.field(pytree_node=False)

    def fuse(self, tables: Tables, batch: Batch, h: Array, log_f: Float[Array, "Q A"]) -> Float[Array, "Q A"]:
        return log_f + log_g(self.prior, tables, batch).astype(log_f.dtype)

    def terms(self, tables: Tables, batch: Batch) -> dict[str, Float[Array, "Q A"]]:
        log_f = self.log_f(batch, self.states(batch))
        return {LANGUAGE_MODEL: log_f, tables.channels[0].name: log_g(self.prior, tables, batch)}


class CountsOnly(Params):
    """g alone: the paper's CC baseline."""

    prior: Prior = struct.field(pytree_node=False)

    def logits(self, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
        return log_g(self.prior, tables, batch)

    def terms(self, tables: Tables, batch: Batch) -> dict[str, Float[Array, "Q A"]]:
        logits = self.logits(tables, batch)
        return {LANGUAGE_MODEL: jnp.zeros_like(logits), tables.channels[0].name: logits}


def log_g(prior: Prior, tables: Tables, batch: Batch) -> Float[Array, "Q A"]:
    """The prior of each question's tags. The paper's model has one table, and one look-up in it."""
    (table,), (tags,) = tables.stacks.values(), batch.lookups.values()
    return prior(table, tags.rows, tags.left_out)
