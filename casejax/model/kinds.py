"""The kinds of cloze. Preparation's workers need them, and start a second sooner for not importing JAX."""

import enum


class Kind(enum.IntEnum):
    """The sorts of cloze. Each has its own temperature, and in the gated model its own bias and gates."""

    POST = 0
    QUESTION = 1
    UNFINISHED = 2
    """A question with no words after its blank, as when someone is typing."""
