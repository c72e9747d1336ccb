"""From settings to a finished run folder: prepare, count, train, calibrate, score."""

import contextlib
import copy
import time
import zlib
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

from casejax.config import Config, Settings, merge, to_config
from casejax.data.prepared import Prepared, prepare
from casejax.data.shelves import Shelves
from casejax.encoders.part import EncoderKind
from casejax.errors import InputError
from casejax.evaluation.metrics import Outcomes, summarise
from casejax.evaluation.score import calibrate, dev_score, outcomes, score_splits
from casejax.inference.loading import load
from casejax.inference.predictor import Model
from casejax.model.channels import Channel
from casejax.model.fusion import Params
from casejax.run.checkpoints import Checkpoints
from casejax.run.folder import FORMAT, Description, RunFolder
from casejax.run.metrics import Metrics
from casejax.run.trees import save_tree
from casejax.support.files import remove, whole, write_json
from casejax.support.progress import log
from casejax.systems import channels_of, check_names, encoders_of, resolve, system_of
from casejax.training.init import starting_params
from casejax.training.loop import Trainer
from casejax.training.mesh import is_leader, make_mesh, on_any_host
from casejax.training.recipes import Corpus, channels_on_posts
from casejax.training.stages import FINETUNE, POSTS, Curriculum


def plan(settings: Settings) -> tuple[Config, Prepared, tuple[Channel, ...]]:
    """Prepares the data and counts its tables. Of several hosts that share a cache, one does it and the rest wait."""
    if older := settings.get("train", {}).get("init_from"):
        model = RunFolder(older).description().config.model
        kept = "name", "encoder", "units", "word_size", "readout"
        settings = merge({"model": {key: getattr(model, key) for key in kept}}, settings)
    given = to_config(settings)
    check_names(given.model)
    prepared = prepare(given.data)
    corpus = Corpus(prepared.size("posts"), prepared.size("questions"), prepared.manifest.outside_tables)
    config = resolve(settings, corpus)
    channels = channels_of(config.model, corpus)
    prepared.keys(channel.keys for channel in channels)
    prepared.count_tables(channel.table for channel in channels)
    return config, prepared, channels


def _assets(name: str, kind: EncoderKind, config: Config, prepared: Prepared) -> Path:
    """The files that an encoder needs beside its weights, gathered once for each `[model]`."""
    folder = f"encoder.{name}.{zlib.crc32(msgspec.json.encode(config.model)):08x}"
    return prepared.cached(folder, lambda new: kind.gather(config, prepared, new))


def assemble(config: Config, prepared: Prepared, channels: tuple[Channel, ...]) -> tuple[Model, Curriculum]:
    """An untrained model, and what it will learn from."""
    kinds = encoders_of(config.model)
    parts = {
        name: kind.open(config.model, prepared.vocabulary, _assets(name, kind, config, prepared))
        for name, kind in kinds.items()
    }
    feeds = {name: part.feed for name, part in parts.items()}
    shelves = Shelves(
        channels, prepared.counts(channel.table for channel in channels), len(prepared.vocabulary.answers)
    )
    model = Model(prepared.vocabulary, feeds, shelves, starting_params(config, prepared, parts, channels))
    by_stage = {POSTS: channels_on_posts(channels), FINETUNE: channels}
    feeds_by_stage = {POSTS: {name: feeds[name] for name in feeds if kinds[name].reads_all_posts}, FINETUNE: feeds}
    return model, Curriculum(prepared, config.train, feeds_by_stage, by_stage, shelves, system_of(config.model).gated)


def train(settings: Settings, out: str | Path) -> dict[str, Any] | None:
    """Trains into the folder `out`, carrying on from what is there. Returns the scores; None on other hosts."""
    began, run = time.monotonic(), RunFolder(out)
    with run.locked() if is_leader() else contextlib.nullcontext():
        config, prepared, channels = plan(settings)
        description = _describe(config, prepared, channels)
        is_new = not (run.path / "run.json").exists()
        # A first run is assembled before its folder is claimed, so that a mistaken setting leaves nothing behind.
        assembled = assemble(config, prepared, channels) if is_new else None
        if is_leader():
            files = {f"tables/{channel.table}.npz": prepared.folder / f"{channel.table}.npz" for channel in channels}
            files |= {name: prepared.folder / name for name in ("vocabulary.json", "questions.json")}
            for name, kind in encoders_of(config.model).items():
                files |= {
                    f"encoders/{name}/{path.name}": path for path in _assets(name, kind, config, prepared).iterdir()
                }
            run.start(description, files)
        if on_any_host(is_leader() and run.scores.exists()):
            log.info("%s is already trained", run.path)
            return run.final_scores() if is_leader() else None
        if on_any_host(False) or not (run.path / "run.json").exists():
            raise InputError(f"this host cannot see {run.path}: the run folder must be on a disk that all hosts share")
        model = _fit(*(assembled or assemble(config, prepared, channels)), run)
        log.info("calibrating and scoring")
        errors = calibrate(model, prepared.questions)
        scores = score_splits(model, prepared.questions, description.commonest)
        if not is_leader():
            return None

        with whole(run.weights) as draft:
            save_tree(draft, model.params)
        scores |= {"cross_fitted_calibration_error": errors, "seconds": round(time.monotonic() - began, 1)}
        write_json(run.scores, scores)
        remove(run.checkpoints)
        return scores


def _fit(model: Model, curriculum: Curriculum, run: RunFolder) -> Model:
    def score(params: Params, stage: str) -> float:
        return dev_score(at(params, stage), curriculum.prepared.questions)

    def at(params: Params, stage: str) -> Model:
        """The model with only the encoders and channels that the stage trains."""
        staged = copy.copy(model)
        staged.feeds = curriculum.feeds[stage]
        staged.params = jax.device_put(params)
        staged.tables = model.tables.replace(channels=tuple(curriculum.channels[stage]))
        return staged

    with Metrics(run.path if is_leader() else None) as metrics:
        trainer = Trainer(
            curriculum, model.tables, make_mesh(jax.devices()), score, Checkpoints(run.checkpoints), metrics
        )
        model.params = jax.device_put(trainer.train(model.params))
    return model


def _describe(config: Config, prepared: Prepared, channels: tuple[Channel, ...]) -> Description:
    vocabulary, in_posts = prepared.vocabulary, np.array(prepared.manifest.mentions)
    words = prepared.clozes.tokens[prepared.clozes.blanks[slice(*prepared.manifest.clozes["questions"])]]
    in_questions = np.bincount(vocabulary.answer_of[words], minlength=len(in_posts))
    sources = {"posts": in_posts, "questions": in_questions if len(words) else in_posts}
    uses = np.bincount(prepared.array("post_tags").ravel()).tolist()
    return Description(
        FORMAT,
        config,
        prepared.manifest.checksum,
        channels,
        commonest={name: vocabulary.answers[counts.argmax()] for name, counts in sources.items()},
        mentions=(in_posts + in_questions).tolist(),
        tag_uses={vocabulary.words[tag]: count for tag, count in enumerate(uses) if tag and count},
    )


def cross_validate(settings: Settings, out: str | Path, folds: int) -> dict[str, Any] | None:
    """Trains a run for each fold of the defined tags, and scores every question in the run that never saw its tag."""
    if folds < 3:
        raise InputError(f"--folds is {folds}: one fold is for test, one for dev and the rest train, so give 3 or more")
    found = {}
    for fold in range(folds):
        run = RunFolder(RunFolder(out).path / f"fold-{fold}")
        train(merge(settings, {"data": {"folds": folds, "fold": fold}}), run.path)
        on_any_host(False)  # the others wait for the first host to write the weights
        if questions := run.questions()["test"]:
            found[run.path.name] = outcomes(load(run.path), questions, False, run.description().commonest["questions"])
    if not is_leader():
        return None
    if not found:
        raise InputError("--folds splits the questions made from definitions, and this data has none")
    found["all folds"] = Outcomes(*map(np.concatenate, zip(*found.values(), strict=True)))
    return {name: summarise(fold) for name, fold in found.items()}
