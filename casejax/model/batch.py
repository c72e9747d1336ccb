"""What the model is given."""

import enum
from typing import Any

import jax
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from casejax.model.layers import matmul

AnyArray = Any
"""NumPy's on the host, and JAX's on the device."""
PADDING = 0
"""The token that is no token, and the table row that is empty."""


class Kind(enum.IntEnum):
    """The sorts of cloze. Each has its own bias, gates and temperature."""

    POST = 0
    QUESTION = 1
    UNFINISHED = 2
    """A question with no words after its blank, as when someone is typing."""


class Sides(struct.PyTreeNode):
    """The words before and after each blank, nearest first."""

    tokens: Int[AnyArray, "Q 2 L"]


class Bags(struct.PyTreeNode):
    """A few sets of words for each blank."""

    tokens: list[Int[AnyArray, "Q K"]]


class Packed(struct.PyTreeNode):
    """Sentences laid end to end in rows, once for each direction, so that one sweep serves all of their blanks.

    The forward rows hold each sentence up to its last blank; the backward rows hold it reversed, down to its first.
    """

    tokens: Int[AnyArray, "2 T R"]
    starts: Bool[AnyArray, "2 T R"]
    places: Int[AnyArray, "2 Q"]
    """Where each blank's neighbour is, as step * R + row; T * R for a blank with no neighbour on that side."""


class LeftOut(struct.PyTreeNode):
    """What training examples added to the tables themselves: `counts[channel][q, k, m]` for `answers[q, m]`."""

    answers: Int[AnyArray, "Q M"]
    counts: dict[str, Int[AnyArray, "Q K M"]]


class Batch(struct.PyTreeNode):
    """Questions as arrays. From `encode`, every array leads with the question axis."""

    texts: dict[str, Any]
    """What each encoder reads, by its name."""
    rows: dict[str, Int[AnyArray, "Q K"]]
    """The table rows that each channel looks up. A channel that is absent is switched off."""
    kinds: Int[AnyArray, " Q"]
    left_out: LeftOut | None = None


def by_kind(values: Float[Array, "kinds N"], batch: Batch) -> Float[Array, "Q N"]:
    # A product, not a gather, whose gradient would be a scatter of whole rows.
    return matmul(jax.nn.one_hot(batch.kinds, len(Kind)), values)


class Examples(struct.PyTreeNode):
    """A batch with its answers. Padding has weight zero."""

    batch: Batch
    answers: Int[AnyArray, " Q"]
    weights: Float[AnyArray, " Q"]
    names: Int[AnyArray, " Q"]
    """A number for each cloze that does not depend on its batch. It seeds dropout."""
