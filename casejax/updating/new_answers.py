"""Output weights for an update's new answers.

A few posts cannot train them: with no older text to contradict it, a new answer would learn to fit everywhere. So each
takes the mean of the weights of the older answers that fit its clozes, and a bias for its own number of mentions. Its
logit is then a mean of theirs, plus the log of how much commoner it is. Its counts tell it apart from them.
"""

from typing import Any

import numpy as np
import scipy.special

from casejax.data.arrays import ragged_range
from casejax.data.clozes import LONGEST_SIDE, context_of
from casejax.data.prepared import Prepared
from casejax.data.tables import TableIndex
from casejax.inference.dispatch import log_probs_of
from casejax.inference.predictor import Predictor
from casejax.model.case import LanguageModel
from casejax.model.gated import Gated
from casejax.model.params import Params
from casejax.systems.weights import Blueprint

_CLOZES_OF_EACH, _CLOZES_AT_ONCE = 32, 64


def with_new_answers(
    blueprint: Blueprint,
    index: TableIndex,
    params: Params,
    additions: Prepared,
    old_mentions: np.ndarray,
    new_mentions: np.ndarray,
) -> Predictor:
    """`params` have the old answers alone. The mentions are each answer's clozes, the update's among them."""
    old_count, new_count = len(old_mentions), len(new_mentions)
    if not (new_count and isinstance(params, LanguageModel)):
        return Predictor(blueprint, index, params)

    def extended(likeness: np.ndarray) -> Predictor:
        bias_shifts = np.log1p(new_mentions) - likeness @ np.log1p(old_mentions)
        return Predictor(blueprint, index, _extended(params, likeness, bias_shifts))

    # An answer that no new post mentions stays the mean of all.
    likeness = np.full((new_count, old_count), 1e-6 / old_count, np.float32)
    model = extended(likeness / likeness.sum(1, keepdims=True))
    clozes, answers = _clozes_of_new_answers(additions, old_count)
    for start in range(0, len(clozes), _CLOZES_AT_ONCE):
        own_answers = answers[start : start + _CLOZES_AT_ONCE]
        filled_up = np.resize(clozes[start : start + _CLOZES_AT_ONCE], _CLOZES_AT_ONCE)
        batch = model.collate(context_of(additions.clozes, filled_up, model.vocabulary), LONGEST_SIDE)
        log_probs = log_probs_of(model.params, model.tables, batch)[: len(own_answers), :old_count]
        np.add.at(likeness, own_answers, scipy.special.softmax(log_probs, axis=1))
    return extended(likeness / likeness.sum(1, keepdims=True))


def _clozes_of_new_answers(additions: Prepared, old_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Some of each, and their answers' places among the new ones."""
    answers = additions.vocabulary.answer_of[additions.clozes.answer_words(slice(None))] - old_count
    clozes = (answers >= 0).nonzero()[0]
    clozes = clozes[answers[clozes].argsort(kind="stable")]
    clozes = clozes[ragged_range(np.bincount(answers[clozes]))[1] < _CLOZES_OF_EACH]
    return clozes, answers[clozes]


def _extended(params: Any, likeness: np.ndarray, bias_shifts: np.ndarray) -> Params:
    """`likeness` has, for each new answer, the weights of the older ones in its mean."""

    def with_means(by_answer: Any, shifts: np.ndarray | float = 0) -> np.ndarray:
        by_answer = np.asarray(by_answer)
        return np.concatenate([by_answer, by_answer @ likeness.T + shifts], axis=-1, dtype=np.float32)

    output = params.output.replace(
        weight=with_means(params.output.weight), bias=with_means(params.output.bias, bias_shifts)
    )
    if isinstance(params, Gated):
        return params.replace(output=output, kind_bias=with_means(params.kind_bias))
    return params.replace(output=output)
