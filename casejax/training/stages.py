"""The two stages of training: posts, then a mix of questions and posts."""

import dataclasses
from typing import Any

import jax
import numpy as np

from casejax.config import TrainConfig
from casejax.data.by_sentence import largest_group
from casejax.data.prepared import Prepared
from casejax.data.tables import TableIndex
from casejax.model.params import Params
from casejax.model.sparse import Channel
from casejax.run.trees import named_arrays, path_name
from casejax.systems.channels import in_abridged_stage
from casejax.systems.weights import Blueprint
from casejax.training.answer_features import feature_words
from casejax.training.batches import Batches, chunk_size
from casejax.training.hardware import resolve_precision
from casejax.training.optimizer import halving_schedule, linear_schedule, rate_multipliers
from casejax.training.schedule import make_schedule, rotating_samples, thinned_posts
from casejax.training.step import StepConfig

POSTS, FINETUNE = "posts", "fine-tuning"
_ADAGRAD_MULTIPLIERS = {POSTS: 30.0, FINETUNE: 5.0}
"""The learning rate of the word vectors, as a multiple of Adam's."""


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """What a system learns from, and with, in each stage."""

    prepared: Prepared
    config: TrainConfig
    blueprint: Blueprint

    def stages(self) -> list[str]:
        config, stages = self.config, []
        if config.epochs and self.prepared.size("posts") and self.blueprint_of(POSTS).encoders:
            stages.append(POSTS)
        has_weights = self.blueprint.encoders or self.blueprint.has_gates
        if config.finetune_epochs and has_weights and (self.prepared.size("questions") or config.finetune_posts):
            stages.append(FINETUNE)
        return stages

    def blueprint_of(self, stage: str) -> Blueprint:
        if stage == FINETUNE:
            return self.blueprint
        encoders = {name: encoder for name, encoder in self.blueprint.encoders.items() if encoder.in_first_stage}
        return dataclasses.replace(self.blueprint, collators=encoders)

    def is_abridged(self, stage: str) -> bool:
        """The gated model's stage on posts, if fine-tuning follows. It has few channels, and thins common answers."""
        return stage == POSTS and self.blueprint.has_gates and FINETUNE in self.stages()

    def channels_of(self, stage: str) -> tuple[Channel, ...]:
        channels = self.blueprint.channels
        return tuple(filter(in_abridged_stage, channels)) if self.is_abridged(stage) else channels

    def params_of(self, stage: str, params: Params) -> Any:
        """The weights that a stage trains.

        An encoder that joins later comes last in h, so the stage takes only the first rows of each matrix that reads h.
        """
        arrays = named_arrays(params)

        def leading(path: tuple, wanted: Any) -> np.ndarray:
            if not wanted.size:
                return np.zeros(wanted.shape, wanted.dtype)
            return arrays[path_name(path)][tuple(map(slice, wanted.shape))]

        return jax.tree.map_with_path(leading, self.blueprint_of(stage).shapes())

    def question_origins(self) -> list[str]:
        return ["questions", "variants"] if self.blueprint.has_gates else ["questions"]

    def mixed_in_posts(self) -> int:
        """The clozes of posts that `finetune_mix` asks for in an epoch."""
        return round(self.config.finetune_mix * sum(map(self.prepared.size, self.question_origins())))

    def _sentences(self, stage: str, epochs: int, random: np.random.Generator) -> list[np.ndarray]:
        """Those of each epoch."""
        prepared, posts = self.prepared, self.prepared.sentences("posts")
        if stage == POSTS:
            return thinned_posts(prepared, epochs, random) if self.is_abridged(stage) else [posts] * epochs
        questions = np.concatenate([prepared.sentences(origin) for origin in self.question_origins()])
        share = max(self.mixed_in_posts(), self.config.finetune_posts) / max(prepared.size("posts"), 1)
        return [np.append(questions, sample) for sample in rotating_samples(posts, share, epochs, random)]

    def set_up(self, stage: str, index: TableIndex, devices: int) -> tuple[Batches, StepConfig]:
        prepared, config, blueprint = self.prepared, self.config, self.blueprint_of(stage)
        if stage == POSTS:
            epochs, rate, dropout_rate = config.epochs, config.learning_rate, config.dropout
            batch_size, seed = config.batch_size, 2 * config.seed
        else:
            epochs, rate, dropout_rate = config.finetune_epochs, config.finetune_learning_rate, config.finetune_dropout
            batch_size, seed = config.finetune_batch_size or config.batch_size, 2 * config.seed + 1

        random, channels = np.random.default_rng(seed), self.channels_of(stage)
        sentences = self._sentences(stage, epochs, random)
        size = chunk_size(prepared, channels, largest_group(prepared, sentences[0]))
        schedule = make_schedule(prepared, sentences, batch_size, size, blueprint.encoders.values(), random)
        weights = inverse_tag_frequency(prepared) if config.tag_weights else None
        batches = Batches(prepared, schedule, devices, blueprint.encoders, channels, index, weights)
        is_halving = stage == POSTS and config.schedule == "halving"
        shapes: Any = blueprint.shapes()
        # The features are word vectors. On the small corpora, which have no stage on posts, they gained nothing.
        has_features = stage == FINETUNE and blueprint.has_gates and POSTS in self.stages()
        return batches, StepConfig(
            schedule=halving_schedule(rate, batches.steps_per_epoch)
            if is_halving
            else linear_schedule(rate, batches.steps),
            multipliers=rate_multipliers(shapes, blueprint.encoders, adam_on_words=config.word_updates == "all"),
            adagrad_multiplier=_ADAGRAD_MULTIPLIERS[stage],
            dropout_rate=dropout_rate,
            precision=resolve_precision(config.precision),
            seed=seed,
            feature_words=feature_words(prepared.vocabulary) if has_features else None,
        )


def with_trained(params: Params, trained: Params) -> Params:
    """The inverse of `Curriculum.params_of`."""
    arrays = named_arrays(trained)

    def updated(path: tuple, weight: Any) -> Any:
        if (part := arrays.get(path_name(path))) is None:
            return weight
        weight = np.array(weight)
        weight[tuple(map(slice, part.shape))] = part
        return weight

    return jax.tree.map_with_path(updated, params)


def inverse_tag_frequency(prepared: Prepared) -> np.ndarray:
    """Loss weights: the mean over a post's tags of 1 / the tag's clozes, scaled to average 1. Other clozes have 1."""
    tags = prepared.clozes.tags[: prepared.size("posts")]
    tagged = (tags[:, 0] > 0).nonzero()[0]
    tags = tags[tagged]
    inverse = ((tags > 0) / np.bincount(tags.ravel())[tags]).sum(1) / (tags > 0).sum(1)
    weights = np.ones(len(prepared.clozes.blanks), np.float32)
    weights[tagged] = inverse * len(inverse) / inverse.sum()
    return weights
