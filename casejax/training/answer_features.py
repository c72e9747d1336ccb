"""Lets similar answers learn from one another, since most answers have too few questions of their own.

W is trained as if it were W + T F. Column a of F is fixed: the vectors of answer a's word, and of its first and last
parts, so `windows-server-2008` learns from `windows-xp` and `sql-server`. T starts at zero and is never stored: each of
Adam's steps for it is added straight to W. So the model has no more weights, and prediction no more work.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from casejax.data.keys import parts_of
from casejax.data.vocabulary import UNKNOWN, Vocabulary
from casejax.model.case import LanguageModel

_FEATURE_SCALE = 0.1


class FeatureState(NamedTuple):
    matrix: Float[Array, "3*E A"]
    transposed: Float[Array, "A 3*E"]
    """F is kept both ways, as a CPU multiplies by a transpose slowly."""
    adam: optax.OptState


def feature_words(vocabulary: Vocabulary) -> Int[np.ndarray, "A 3"]:
    """For each answer, the rows of the word vectors that make its column of F."""

    def words_of(word: int) -> list[int]:
        parts = [vocabulary.numbers.get(part, UNKNOWN) for part in parts_of(vocabulary.words[word], vocabulary)]
        return [word, parts[0], parts[-1]] if parts else [word] * 3

    return vocabulary.vector_rows(np.array([words_of(word) for word in vocabulary.answer_words.tolist()]))


def with_answer_features(
    optimizer: optax.GradientTransformation,
    schedule: optax.Schedule,
    words: Int[np.ndarray, "A 3"],
    product: Callable[[Array, Array], Array],
) -> optax.GradientTransformation:
    """`optimizer`, with the steps of T added to those of W. `words` are the `feature_words`."""
    adam = optax.adam(schedule)

    def init(params: Any) -> tuple[optax.OptState, FeatureState]:
        features = _features(params, words)
        mixing = jnp.zeros((len(params.output.weight), len(features)), jnp.float32)
        return optimizer.init(params), FeatureState(features, features.T, adam.init(mixing))

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, tuple[optax.OptState, FeatureState]]:
        own_state, features = state
        updates, own_state = cast(Any, optimizer.update(gradients, own_state, params))
        step, adam_state = cast(Any, adam.update(product(gradients.output.weight, features.transposed), features.adam))
        output = updates.output.replace(weight=updates.output.weight + product(step, features.matrix))
        return updates.replace(output=output), (own_state, features._replace(adam=adam_state))

    return optax.GradientTransformation(init, update)


def _features(params: LanguageModel, words: Int[np.ndarray, "A 3"]) -> Float[Array, "3*E A"]:
    vectors = jnp.asarray(params.words)[words].reshape(len(words), -1)
    return _FEATURE_SCALE * (vectors - vectors.mean(0, keepdims=True)).T
