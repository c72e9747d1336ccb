"""The sizes of corpus at which preparation and the recipes change their ways, in clozes."""

SMALL_CORPUS = 200_000
"""A corpus with fewer in its posts is small."""
MANY_CLOZES = 1_000_000
"""Of posts. One pass over so many gives the gated model most of what it can learn from posts."""
FEW_QUESTIONS, MANY_QUESTIONS = 1_000, 10_000
