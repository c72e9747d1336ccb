"""The gated model's channel for what is new: how much likelier a word of the sentence makes an answer.

Its other channels have small gates, as they learnt to add only what the language model misses. Of a new word or a new
answer that model knows nothing, so here the counts are taken at face value, as in naive Bayes.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from casejax.data.counts import Counts, count
from casejax.data.prepared import Prepared
from casejax.data.tables import LIFTS
from casejax.data.vocabulary import Vocabulary
from casejax.model.gated import Gated, Gates
from casejax.model.sparse import Channel

CHANNEL = Channel("words in updates", "telling", LIFTS)

_GATE = 1.0
_DISCOUNT, _SMOOTHING = 0.5, 3.0
_LEAST_LIFT = 2.0
_WORDS_PER_CLOZE, _CLOZES_PER_SENTENCE = 10, 2
"""Roughly, in any corpus."""


def lifts(additions: Prepared, older: Vocabulary, older_mentions: Sequence[int]) -> Counts:
    """P(answer | word) / P(answer) over old and new posts together, for the pairs in which either is new."""
    (table,) = additions.counts([f"posts.{CHANNEL.keys}"]).values()
    rows = np.repeat(np.arange(len(table.keys)), table.answers.lengths)
    words, answers = table.keys[rows], table.answers.items
    mentions = np.array(additions.summary.mentions)
    mentions[: len(older_mentions)] += older_mentions

    totals = np.bincount(rows, table.counts)[rows] + _older_clozes(older, sum(older_mentions)).take(words, mode="clip")
    found = (table.counts - _DISCOUNT) / (totals + _SMOOTHING) * mentions.sum() / mentions[answers]
    kept = ((words >= len(older.words)) | (answers >= len(older.answers))) & (found >= _LEAST_LIFT)
    return count([(words[kept], answers[kept], found[kept])])


def _older_clozes(older: Vocabulary, clozes: int) -> np.ndarray:
    """By word: about how many older clozes had it in their sentence. A run keeps only ranks, so this is Zipf's law."""
    size = older.stored.corpus_size or _WORDS_PER_CLOZE * clozes
    uses = size / math.log(len(older.words)) / (np.array(older.stored.rarity) + 1)
    return np.append(_CLOZES_PER_SENTENCE * uses, 0)


def with_gate(params: Gated) -> Gated:
    """The channel's is a constant."""
    gates, one_more = params.gates, ((0, 0), (0, 1))
    return params.replace(
        gates=Gates(
            constant=jnp.pad(gates.constant, one_more, constant_values=_GATE),
            from_state=jnp.pad(gates.from_state, one_more),
            from_sizes=jnp.pad(gates.from_sizes, (0, 1)),
            channels=(*gates.channels, CHANNEL.name),
        )
    )
