"""Which settings would do nothing in a run, and what to set instead."""

from typing import Any

from casejax.config import Config, Settings, flatten
from casejax.errors import InputError
from casejax.systems import CHOSEN_ENCODER, PRETRAINED, system_of
from casejax.training.stages import FINETUNE, POSTS, Curriculum

_POSTS_KEYS = "epochs", "learning_rate", "dropout", "schedule"
_FINETUNE_KEYS = "epochs", "learning_rate", "dropout", "batch_size", "mix", "posts"
_TRAINING_KEYS = "seed", "batch_size", "precision", "word_updates", "tag_weights", "init_from", "checkpoint_seconds"
_STAGE_KEYS = {
    "train.batch_size",
    *(f"train.{key}" for key in _POSTS_KEYS),
    *(f"train.finetune_{key}" for key in _FINETUNE_KEYS),
}
_TRUE_ANYWAY: dict[str, Any] = {
    "data.terms": 0,
    "model.vectors": "none",
    "model.readout": 0,
    "train.precision": "float32",
    "train.schedule": "linear",
    "train.epochs": 0,
    "train.finetune_epochs": 0,
    "train.finetune_batch_size": 0,
    "train.finetune_mix": 0,
    "train.finetune_posts": 0,
}
"""Values that describe what happens when their key is idle."""


def idle_settings(config: Config, curriculum: Curriculum) -> dict[str, str]:
    """Each key that this run would not heed, with the reason. "cell" and "prior" are `casejax.train`'s arguments."""
    return _idle_in_data(config) | _idle_in_model(config, curriculum) | _idle_in_training(config, curriculum)


def without_effect(given: Settings, defaults: Config, idle: dict[str, str]) -> list[str]:
    """The idle keys that the user set. One that is set to what would happen anyway asks for nothing."""
    # A stage's defaults do not describe a run without that stage: there, `train.dropout = 0` still means dropout.
    harmless = {key: [value] for key, value in flatten(defaults).items() if key not in _STAGE_KEYS}
    for key, value in _TRUE_ANYWAY.items():
        harmless.setdefault(key, []).append(value)
    if given.get("train", {}).get("finetune_posts", defaults.train.finetune_posts):  # posts are read at a mix of 0 too
        del harmless["train.finetune_mix"]
    return [key for key, value in flatten(given).items() if key in idle and value not in harmless.get(key, ())]


def refusal(key: str, reason: str) -> InputError:
    return InputError(f"{key} would have no effect: {reason}")


def _idle_in_data(config: Config) -> dict[str, str]:
    idle: dict[str, str] = {}
    if not config.data.site:
        idle |= dict.fromkeys(["data.site_url", "data.site_date"], "it is for downloading the site of data.site")
    if config.data.candidates or config.data.quasar:
        idle["data.terms"] = "the answers are those of data.candidates, or of the release in data.quasar"
    if not config.data.folds:
        idle["data.fold"] = "it picks one of data.folds, which is not set"
    return idle


def _idle_in_model(config: Config, curriculum: Curriculum) -> dict[str, str]:
    blueprint, name = curriculum.blueprint, config.model.name
    heeded = {key for collator in blueprint.collators.values() for key in collator.settings}
    lacks = {
        "units": "no recurrent or window encoder",
        "word_size": "no word vectors",
        "documents": "no search stage, as wd-sd, mf-i-sd and ga-sd have",
    }
    idle = {f"model.{key}": f"this {name} has {what}" for key, what in lacks.items() if key not in heeded}
    if "cell" not in heeded:
        idle["cell"] = f"this {name} has no recurrent encoder"
    if "word_size" not in heeded:
        idle["model.vectors"] = idle["train.word_updates"] = idle["model.word_size"]
    elif config.train.init_from:
        idle["model.vectors"] = "the word vectors come from train.init_from"
    if CHOSEN_ENCODER not in system_of(config.model).collators:
        idle["model.encoder"] = f"{name} has its own; choose a model.name such as bigru or case-gated"
    if all(encoder.gives_logits or key == PRETRAINED for key, encoder in blueprint.encoders.items()):
        idle["model.readout"] = f"this {name} has no state that passes through a readout"
    if blueprint.has_gates or not blueprint.channels:
        reason = f"this {name} does not use the paper's prior; set model.name to case-cc or cc"
        idle |= dict.fromkeys(["model.prior_floor", "model.prior_table", "prior"], reason)
    elif blueprint.custom_prior:
        idle["model.prior_floor"] = "it is the floor of the paper's prior, which your own replaces"
    return idle


def _idle_in_training(config: Config, curriculum: Curriculum) -> dict[str, str]:
    stages, train, idle = curriculum.stages(), config.train, {}
    finetune_keys = [f"finetune_{key}" for key in _FINETUNE_KEYS]
    if not (curriculum.blueprint.encoders or curriculum.blueprint.has_gates):
        keys = *_POSTS_KEYS, *finetune_keys, *_TRAINING_KEYS
        return {f"train.{key}": f"{config.model.name} has no weights to train" for key in keys}

    if not stages:
        keys = *_POSTS_KEYS, *finetune_keys, "batch_size"
        return {f"train.{key}": "nothing is trained; set train.epochs above 0" for key in keys}
    if not curriculum.blueprint.encoders:
        idle["train.finetune_dropout"] = "it is for encoders, and model.without leaves none"
    if POSTS not in stages:
        for key in _POSTS_KEYS:
            advice = "fine-tuning is always linear" if key == "schedule" else f"set train.finetune_{key}"
            idle[f"train.{key}"] = f"it is for the stage on posts, which this run does not have; {advice}"
        if train.finetune_batch_size:
            idle["train.batch_size"] = "this run only fine-tunes; set train.finetune_batch_size"
    if FINETUNE not in stages:
        for key in _FINETUNE_KEYS:
            advice = f"set train.{key}" if key in (*_POSTS_KEYS, "batch_size") else "leave it out"
            why = "has no training questions" if train.finetune_epochs else "has train.finetune_epochs = 0"
            idle[f"train.finetune_{key}"] = f"it is for fine-tuning, and this run {why}; {advice}"
    elif curriculum.blueprint.is_reader:
        keys = "train.finetune_mix", "train.finetune_posts", "train.tag_weights"
        idle |= dict.fromkeys(keys, "a reader learns from questions alone")
    else:
        # An epoch reads as many posts as the larger of two settings asks for, so the other is idle.
        posts, mixed_in = curriculum.prepared.size("posts"), curriculum.mixed_in_posts()
        if min(mixed_in, posts) <= train.finetune_posts and (train.finetune_posts or not mixed_in):
            idle["train.finetune_mix"] = (
                f"train.finetune_posts, {train.finetune_posts:,}, decides how many posts are read"
            )
        elif train.finetune_posts:
            idle["train.finetune_posts"] = f"train.finetune_mix asks for more clozes of posts, {mixed_in:,}"
        if stages == [FINETUNE] and not (mixed_in or train.finetune_posts):
            idle["train.tag_weights"] = "it weighs posts, and this run reads none; set train.finetune_posts"
    if not curriculum.prepared.array("post_tags").any():
        idle["train.tag_weights"] = "no post has a tag"
    return idle
