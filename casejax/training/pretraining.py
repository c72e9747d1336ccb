"""Two approximations for the gated model's stage on posts, whose only purpose is to give fine-tuning a good start.

Most clozes of posts have one of a few hundred answers. So sentences with only common answers are thinned, as word2vec
thins common words, and each step's softmax is over a sample of the answers.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array, Float, Int

from casejax.data.prepared import Prepared
from casejax.model.backends.indexing import take
from casejax.model.backends.products import transpose
from casejax.model.batch import Examples
from casejax.model.layers import Dense
from casejax.training.gradients import cross_entropy

SAMPLED_ANSWERS = 512
_COMMON_SHARE = 3e-4
"""An answer with a larger share of the clozes is thinned, to the geometric mean of that share and this."""


def thinned_posts(prepared: Prepared, epochs: int, random: np.random.Generator) -> list[np.ndarray]:
    """The sentences of each epoch. A sentence's chance is that of its rarest answer."""
    mentions = np.maximum(prepared.summary.mentions, 1)
    by_answer = np.sqrt(_COMMON_SHARE * mentions.sum() / mentions).astype(np.float32)
    posts = prepared.sentences("posts")
    words = prepared.remapped().clozes.answer_words(slice(prepared.size("posts")))
    chances = np.maximum.reduceat(by_answer[prepared.vocabulary.answer_of[words]], prepared.sentence_clozes[posts])
    # Each epoch takes the next stretch of a sentence's unit interval, so none comes twice before all have come once.
    phases = random.random(len(posts), np.float32)
    return [posts[(phases + epoch * chances) % 1 < chances] for epoch in range(epochs)]


class AnswerSample(NamedTuple):
    """`size` different answers for each step, among which answer a is with probability `chances[a]`."""

    size: int
    chances: Float[np.ndarray, " A"]

    def draw(self, seed: Array) -> Int[Array, " size"]:
        """Systematic sampling: evenly spaced points on the line of the chances, from a random start."""
        points = jax.random.uniform(jax.random.key(seed), dtype=jnp.float32) + jnp.arange(self.size, dtype=jnp.float32)
        ends = np.cumsum(self.chances, dtype=np.float64)[:-1].astype(np.float32)
        return jnp.searchsorted(ends, points, "right", method="scan_unrolled")


def answer_sample(prepared: Prepared) -> AnswerSample | None:
    """None if there are too few answers for a sample to save work."""
    weights = (np.array(prepared.summary.mentions) + 1.0) ** 0.5
    if len(weights) <= 2 * SAMPLED_ANSWERS:
        return None
    scale = scipy.optimize.brentq(lambda scale: np.minimum(scale * weights, 1).sum() - SAMPLED_ANSWERS, 0, 1)
    return AnswerSample(SAMPLED_ANSWERS, np.minimum(scale * weights, 1).astype(np.float32))


def sampled_cross_entropy(
    output: Dense,
    x: Float[Array, "Q D"],
    evidence: Float[Array, "Q A"],
    examples: Examples,
    sample: AnswerSample,
    seed: Array,
) -> Float[Array, ""]:
    """The `cross_entropy` of `output(x) + evidence`, with an unbiased estimate of the sum over the wrong answers."""
    answers, drawn = examples.answers, sample.draw(seed)
    chosen = jnp.concatenate([answers, drawn])
    (of_right, of_drawn), (right_bias, drawn_bias) = (
        jnp.split(by_answer[chosen], [len(x)]) for by_answer in (output.weight.T, output.bias)
    )
    columns = jnp.concatenate([answers[:, None], jnp.broadcast_to(drawn, (len(x), len(drawn)))], axis=1)
    right = (x * of_right).sum(-1) + right_bias
    wrong = output.replace(weight=transpose(of_drawn), bias=drawn_bias - jnp.log(sample.chances)[drawn])(x)
    wrong = jnp.where(drawn[None] == answers[:, None], -jnp.inf, wrong)
    logits = jnp.concatenate([right[:, None], wrong], axis=1) + jax.vmap(take)(evidence, columns)
    return cross_entropy(logits, jnp.zeros_like(answers), examples.weights)
