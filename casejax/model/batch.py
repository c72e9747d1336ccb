"""What the model is given."""

from typing import Any, NamedTuple

import jax
from flax import struct
from jaxtyping import Array, Float, Int

from casejax.model.kinds import Kind
from casejax.model.layers import matmul

AnyArray = Any
"""NumPy's on the host, and JAX's on the device."""
PADDING = 0
"""The token that is no token, and the table row that is empty."""


class Sides(NamedTuple):
    """The words before and after each blank, nearest first."""

    tokens: Int[AnyArray, "Q 2 L"]


class Packed(NamedTuple):
    """Training sentences laid end to end in rows, once for each direction.

    The forward rows hold each sentence up to its last blank, and the backward rows hold it from its first blank on.
    """

    tokens: Int[AnyArray, "2 T R"]
    segments: Int[AnyArray, "2 T R"]
    """Each token's sentence, from 1."""
    neighbors: Int[AnyArray, "2 Q"]
    """Where the word beside each blank is, as step * R + row; T * R if the blank has none on that side."""


class LeaveOneOut(NamedTuple):
    """What each training example added to the rows that it looks up: `counts[q, k, m]` for `answers[q, m]`.

    An answer may be repeated as padding, with counts of zero after its first place.
    """

    answers: Int[AnyArray, "Q M"]
    counts: Int[AnyArray, "Q K M"]


class Lookup(struct.PyTreeNode):
    """The rows that each question reads in one stack of tables."""

    rows: Int[AnyArray, "Q K"]
    channels: tuple[str, ...] = struct.field(pytree_node=False)
    """For each of the K columns, the name of its channel."""
    left_out: LeaveOneOut | None = None
    """Only in training."""


class Batch(struct.PyTreeNode):
    """Questions as arrays. From `encode`, every array leads with the question axis, so a batch can be indexed."""

    inputs: dict[str, Any]
    """What each encoder reads, by its name."""
    lookups: dict[str, Lookup]
    """By the name of a stack of tables."""
    kinds: Int[AnyArray, " Q"]

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, index: Any) -> Batch:
        return jax.tree.map(lambda array: array[index], self)


def by_kind(values: Float[Array, "kinds N"], batch: Batch) -> Float[Array, "Q N"]:
    # A product, not a gather, whose gradient would be a scatter of whole rows.
    return matmul(jax.nn.one_hot(batch.kinds, len(Kind), dtype=values.dtype), values)


class Examples(struct.PyTreeNode):
    """A training batch with its answers. Padding has weight zero."""

    batch: Batch
    answers: Int[AnyArray, " Q"]
    weights: Float[AnyArray, " Q"]
    ids: Int[AnyArray, " Q"]
    """Each cloze's number in the corpus. It seeds dropout."""
