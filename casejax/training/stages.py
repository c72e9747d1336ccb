"""The recipe's two stages: posts, then a mix of questions and posts."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from casejax.config import TrainConfig
from casejax.data.batches import Batches, inverse_tag_frequency, schedule
from casejax.data.feeds import Feed
from casejax.data.prepared import Prepared
from casejax.data.shelves import Shelves
from casejax.model.channels import Channel
from casejax.training.step import Recipe

POSTS, FINETUNE = "posts", "fine-tuning"
_WORD_PACE = {POSTS: 30.0, FINETUNE: 5.0}
_WARM_UP = 0.03


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """What a system learns from, and with."""

    prepared: Prepared
    config: TrainConfig
    feeds: Mapping[str, Mapping[str, Feed]]
    channels: Mapping[str, Sequence[Channel]]
    """By stage, as are the feeds."""
    shelves: Shelves
    variants: bool

    def stages(self) -> list[str]:
        posts, questions = self.prepared.size("posts"), self.prepared.size("questions")
        mix = self.config.finetune_epochs and (questions or self.config.finetune_posts)
        return [POSTS] * bool(self.config.epochs and posts and self.feeds[POSTS]) + [FINETUNE] * bool(mix)

    def plan(self, stage: str, shards: int) -> tuple[Batches, Recipe]:
        prepared, config = self.prepared, self.config
        if stage == POSTS:
            epochs, rate, dropout = config.epochs, config.learning_rate, config.dropout
            always, posts = np.zeros(0, np.int32), prepared.size("posts")
        else:
            epochs, rate, dropout = config.finetune_epochs, config.finetune_learning_rate, config.finetune_dropout
            sources = ["questions", "variants"] if self.variants else ["questions"]
            always = np.concatenate([prepared.sentences(source) for source in sources])
            mixed = round(config.finetune_mix * sum(map(prepared.size, sources)))
            posts = min(max(mixed, config.finetune_posts), prepared.size("posts"))
        batch_size = (stage == FINETUNE and config.finetune_batch_size) or config.batch_size
        seed = 2 * config.seed + (stage == FINETUNE)
        sentences = schedule(prepared, always, posts, epochs, batch_size, seed, self.feeds[stage].values())
        weights = inverse_tag_frequency(prepared) if config.tag_weights else None
        batches = Batches(prepared, sentences, shards, self.feeds[stage], self.channels[stage], self.shelves, weights)
        if stage == POSTS and config.schedule == "halving":
            rates = optax.exponential_decay(rate, batches.steps_per_epoch, 0.5, staircase=True)
        else:
            rates = _linear(rate, batches.steps)
        resting = frozenset(self.feeds[FINETUNE].keys() - self.feeds[stage].keys())
        dtype = compute_type(config.precision)
        return batches, Recipe(rates, dropout, dtype, config.word_updates == "rows", seed, resting, _WORD_PACE[stage])


def _linear(rate: float, steps: int) -> optax.Schedule:
    return lambda step: rate * jnp.minimum((step + 1) / (_WARM_UP * steps), 1 - step / steps)


def compute_type(precision: str) -> Any:
    """ "auto" is bfloat16 wherever the hardware multiplies it natively."""
    if precision == "auto":
        features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
        precision = "bfloat16" if jax.default_backend() != "cpu" or features.get("AVX512BF16") else "float32"
    return getattr(jnp, precision)
