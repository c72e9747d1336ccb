"""The gated model's channel for what is new: how much likelier a word of the sentence makes an answer.

Its other channels have small gates, as they learnt to add only what the language model misses. Of a new word or a new
answer that model knows nothing, so here the counts are taken at face value, as in naive Bayes.
"""

import math

import jax.numpy as jnp
import numpy as np

from casejax.data.counts import Counts, count
from casejax.data.tables import LIFTS
from casejax.data.vocabulary import Vocabulary
from casejax.model.gated import Gated, Gates
from casejax.model.sparse import Channel
from casejax.run.description import SizesAtTraining

CHANNEL = Channel("words in updates", "telling", LIFTS)
UPDATE_COUNTS = "updates.counts"
"""The table that the lifts are worked out from: the answers of all updates' clozes, by the channel's keys."""

_LEAST_GATE, _EXTRA_GATE, _ANSWERS_TO_HALVE_EXTRA = 1.0, 0.5, 30
_DISCOUNT, _SMOOTHING = 0.5, 3.0
_LEAST_LIFT = 2.0
_WORDS_PER_CLOZE, _CLOZES_PER_SENTENCE = 10, 2
"""Roughly, in any corpus."""


def lifts(table: Counts, vocabulary: Vocabulary, mentions: np.ndarray, trained: SizesAtTraining) -> Counts:
    """P(answer | word) / P(answer), for the pairs in which either came after training. `table` is `UPDATE_COUNTS`."""
    rows = np.repeat(np.arange(len(table.keys)), table.answers.lengths)
    words, answers = table.keys[rows], table.answers.items
    totals = np.bincount(rows, table.counts)[rows] + _clozes_in_training(vocabulary, trained).take(words, mode="clip")
    found = (table.counts - _DISCOUNT) / (totals + _SMOOTHING) * mentions.sum() / mentions[answers]
    kept = ((words >= trained.words) | (answers >= trained.answers)) & (found >= _LEAST_LIFT)
    return count([(words[kept], answers[kept], found[kept])])


def _clozes_in_training(vocabulary: Vocabulary, trained: SizesAtTraining) -> np.ndarray:
    """By word: about how many had it in their sentence. A run keeps only the words' ranks, so this is Zipf's law."""
    size = trained.corpus_size or _WORDS_PER_CLOZE * trained.clozes
    uses = size / math.log(trained.words) / (np.array(vocabulary.stored.rarity[: trained.words]) + 1)
    return np.append(_CLOZES_PER_SENTENCE * uses, 0)


def with_gate(params: Gated, new_answers: int) -> Gated:
    """Sets a constant gate for the channel of lifts, which comes last.

    Each of the `new_answers` since training is one more chance of a false alarm, so the gate falls as they add up.
    """
    gates = params.gates
    if CHANNEL.name not in gates.channels:
        one_more = (0, 0), (0, 1)
        gates = Gates(
            constant=jnp.pad(gates.constant, one_more),
            from_state=jnp.pad(gates.from_state, one_more),
            from_sizes=jnp.pad(gates.from_sizes, (0, 1)),
            channels=(*gates.channels, CHANNEL.name),
        )
    gate = _LEAST_GATE + _EXTRA_GATE / (1 + new_answers / _ANSWERS_TO_HALVE_EXTRA)
    return params.replace(gates=gates.replace(constant=jnp.asarray(gates.constant).at[:, -1].set(gate)))
