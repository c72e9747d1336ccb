"""From settings to a checked plan of a run. Whatever can be refused is refused here, before any training."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np

from casejax.config import Config, Settings, flatten, merge, to_config
from casejax.data.build import FEWEST_TO_HOLD_OUT
from casejax.data.prepared import Prepared, prepare
from casejax.errors import InputError
from casejax.model.gated import Constants
from casejax.run.folder import RunFolder
from casejax.sources.records import Question
from casejax.systems import NO_CUSTOM, Custom, channels_of, check_names, collators_of, resolve
from casejax.systems.recipes import CorpusSize
from casejax.systems.weights import Blueprint
from casejax.training.ancestry import unseen_splits
from casejax.training.hardware import has_accelerator
from casejax.training.idle import idle_settings, refusal, without_effect
from casejax.training.stages import FINETUNE, Curriculum

_FEWEST_CLOZES = 10
_HOW_TO_FINETUNE = "train.finetune_epochs above 0, and train.finetune_posts too if there are no training questions"
_INHERITED = "name", "encoder", "units", "word_size", "readout"


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config
    curriculum: Curriculum
    custom: Custom
    idle: dict[str, str]
    """The keys that this run does not heed, and why."""
    without_effect: list[str]
    """Those of them that the user set."""

    @property
    def prepared(self) -> Prepared:
        return self.curriculum.prepared

    @property
    def blueprint(self) -> Blueprint:
        return self.curriculum.blueprint

    @property
    def older(self) -> RunFolder | None:
        return RunFolder(self.config.train.init_from) if self.config.train.init_from else None

    @functools.cached_property
    def splits(self) -> dict[str, list[Question]]:
        """What the run is scored on."""
        return unseen_splits(self.prepared, self.older) if self.older else self.prepared.questions

    def mentions(self, origin: str) -> np.ndarray:
        """Each answer's training clozes in "posts" or "questions"."""
        if origin == "posts":
            return np.array(self.prepared.summary.mentions)
        vocabulary = self.prepared.vocabulary
        words = self.prepared.clozes.answer_words(slice(*self.prepared.summary.clozes[origin]))
        return np.bincount(vocabulary.answer_of[words], minlength=len(vocabulary.answers))


def draft_plan(settings: Settings, custom: Custom = NO_CUSTOM, prepared: Prepared | None = None) -> Plan:
    """Prepares the data unless it is given, and settles every setting. Only names are checked."""
    inherited: Settings = {}
    if older := settings.get("train", {}).get("init_from"):
        inherited = {"model": {key: getattr(RunFolder(older).description().config.model, key) for key in _INHERITED}}
    given = to_config(merge(inherited, settings))
    check_names(given.model)
    prepared = prepared or prepare(given.data, holds_out=not given.train.refit)
    corpus = CorpusSize(prepared.size("posts"), prepared.size("questions"), prepared.summary.outside_tables)
    config = resolve(merge(inherited, settings), corpus, has_accelerator())
    model, vocabulary = config.model, prepared.vocabulary
    collators, channels = collators_of(model, vocabulary, custom), channels_of(model, corpus)
    blueprint = Blueprint(model, vocabulary, collators, channels, Constants(), custom.prior)
    curriculum = Curriculum(prepared, config.train, blueprint)

    idle = idle_settings(config, curriculum)
    defaults = resolve(merge(inherited, without_keys(settings, idle)), corpus, has_accelerator())
    unheeded = without_effect(settings, defaults, idle) + [name for name in custom.given() if name in idle]
    return Plan(config, curriculum, custom, idle, unheeded)


def without_keys(settings: Settings, keys: Iterable[str]) -> Settings:
    """`keys` are dotted, as "train.seed" is."""
    kept = flatten(settings).keys() - set(keys)
    return {name: {k: v for k, v in table.items() if f"{name}.{k}" in kept} for name, table in settings.items()}


def plan(settings: Settings, custom: Custom = NO_CUSTOM) -> Plan:
    """A draft whose settings all take effect, with its tables counted.

    Of several hosts that share a cache, one prepares and the rest wait.
    """
    draft = draft_plan(settings, custom)
    if draft.without_effect:
        raise refusal(draft.without_effect[0], draft.idle[draft.without_effect[0]])
    draft.prepared.keys(channel.keys for channel in draft.blueprint.channels)
    draft.prepared.table_files(channel.table for channel in draft.blueprint.channels)
    return draft


def check_can_learn(planned: Plan) -> None:
    config, blueprint, prepared = planned.config, planned.blueprint, planned.prepared
    if blueprint.is_reader and not prepared.size("questions"):
        raise InputError(
            f"{config.model.name} learns from questions, and this data has none to train on: "
            "set data.definitions or data.questions, or choose another model.name"
        )
    if planned.older:
        _check_keeps_answers(planned, planned.older)
        return
    stages = planned.curriculum.stages()
    if (blueprint.encoders or blueprint.has_gates) and not stages:
        raise InputError(f"nothing would be trained: set train.epochs above 0, or {_HOW_TO_FINETUNE}")
    if FINETUNE not in stages and not all(encoder.in_first_stage for encoder in blueprint.encoders.values()):
        raise InputError(f"model.encoder is trained only in fine-tuning: set {_HOW_TO_FINETUNE}")

    mentions = planned.mentions("posts") + planned.mentions("questions")
    clozes, answers = int(mentions.sum()), np.count_nonzero(mentions)
    needed = _FEWEST_CLOZES if any(planned.splits.values()) else FEWEST_TO_HOLD_OUT
    if clozes < needed or answers < 2:
        raise InputError(
            f"there is too little to learn from: the training text mentions {answers} of the {len(mentions):,} "
            f"possible answers, {clozes} times in all, and at least {needed} mentions of two answers are needed. "
            "Add posts, or list more answers in data.candidates; `casejax prepare` shows what was read"
        )


def _check_keeps_answers(planned: Plan, older: RunFolder) -> None:
    before = older.vocabulary().answers
    lost = sum(planned.prepared.vocabulary.answer(answer) < 0 for answer in before)
    if 2 * lost > len(before):
        raise InputError(
            f"train.init_from: the new run would lose {lost:,} of the {len(before):,} answers of {older.location}, "
            "as a run's answers and counts come from its own data alone. Give the older run's data as well as the new, "
            "or train without init_from"
        )
