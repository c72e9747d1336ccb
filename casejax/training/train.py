"""From settings to a finished run folder: plan, train, calibrate, score."""

import contextlib
import dataclasses
import hashlib
import time
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

from casejax.config import Settings, flatten
from casejax.data import build
from casejax.errors import InputError
from casejax.evaluation.calibrate import calibrate
from casejax.evaluation.score import dev_score, score_splits
from casejax.inference.predictor import Predictor
from casejax.model.params import Params
from casejax.run.checkpoints import Checkpoints
from casejax.run.description import FORMAT, Description
from casejax.run.folder import FINGERPRINTS, WEIGHTS, RunFolder
from casejax.run.metrics import Metrics
from casejax.support.files import checksum, files_under, user_path, write_json
from casejax.support.progress import log
from casejax.systems import NO_CUSTOM, PRETRAINED, Custom
from casejax.training.hardware import describe_devices, resolve_precision
from casejax.training.idle import idle_settings
from casejax.training.init import starting_params
from casejax.training.loop import Trainer
from casejax.training.mesh import all_hosts_or_none, from_leader, is_leader, make_mesh, on_any_host
from casejax.training.plan import Plan, check_can_learn, plan

_FREE_TO_CHANGE = {"data.root", "train.checkpoint_seconds"}


def train(settings: Settings, out: str | Path, custom: Custom = NO_CUSTOM) -> dict[str, Any] | None:
    """Trains into the folder or URL `out`, carrying on from what is there.

    Only the first host looks at `out`. It returns the scores, and the others return None.
    """
    began, run = time.monotonic(), RunFolder(out)
    with contextlib.ExitStack() as lock:
        is_begun = from_leader(lambda: _is_begun(run), bool)
        with all_hosts_or_none():
            planned = plan(settings, custom)
            check_can_learn(planned)
            # A first run is assembled before its folder is claimed, so that a mistaken setting leaves nothing behind.
            model = None if is_begun else assemble(planned)
        _check_hosts_agree(planned)
        with all_hosts_or_none():
            if is_leader():
                lock.enter_context(run.locked())
                _claim(run, planned)
        if on_any_host(is_leader() and run.is_finished()):
            log.info("%s is already trained", run.location)
            return run.final_scores() if is_leader() else None
        with all_hosts_or_none():
            model = model or assemble(planned)

        hardware = {"device": describe_devices(), "precision": _precision(planned)}
        log.info("training on %(device)s, in %(precision)s", hardware)
        _log_removed(planned)
        checkpoints = Checkpoints(run.location, run.mirror)
        model = _fit(model, planned, checkpoints, run)
        log.info("calibrating and scoring")
        model, errors = calibrate(model, planned.splits)
        scores = score_splits(model, planned.splits, _commonest(planned))
        scores |= {"cross_fitted_calibration_error": errors, **hardware, "seconds": round(time.monotonic() - began, 1)}
        with all_hosts_or_none():
            if is_leader():
                run.finish(model.params, scores)
                checkpoints.clear()
        return run.final_scores() if is_leader() else None


def _is_begun(run: RunFolder) -> bool:
    run.check_writable()
    return run.exists()


def _check_hosts_agree(planned: Plan) -> None:
    """Each reads its own copy of the data. Hosts that took different steps would wait for one another for ever."""
    settings = {key: repr(value) for key, value in flatten(planned.config).items() if key not in _FREE_TO_CHANGE}
    own = settings | {"the data": planned.prepared.summary.checksum}
    first = from_leader(lambda: own, dict[str, str])
    with all_hosts_or_none():
        if changes := [key for key in own if own[key] != first.get(key)]:
            raise InputError(
                f"this host differs from the first in {', '.join(changes[:4])}: give all the same command and files"
            )


def assemble(planned: Plan) -> Predictor:
    """The model before training."""
    blueprint = planned.blueprint
    for name, collator in blueprint.collators.items():
        collator.read_files(_collator_files(planned, name))
    index = blueprint.index_tables(planned.prepared.counts(channel.table for channel in blueprint.channels))
    return Predictor(blueprint, index, starting_params(planned))


def _fit(model: Predictor, planned: Plan, checkpoints: Checkpoints, run: RunFolder) -> Predictor:
    curriculum = planned.curriculum

    def score(params: Params, stage: str) -> float:
        staged = Predictor(curriculum.blueprint_of(stage), model.index, params, curriculum.channels_of(stage))
        return dev_score(staged, planned.splits)

    with Metrics(run.path if is_leader() else None) as metrics:
        trainer = Trainer(curriculum, model.index, make_mesh(jax.devices()), score, checkpoints, metrics)
        return model.with_params(trainer.train(model.params))


def _precision(planned: Plan) -> str:
    return resolve_precision(planned.config.train.precision) if planned.curriculum.stages() else "float32"


def _log_removed(planned: Plan) -> None:
    made = planned.prepared.summary.made
    for name in build.REMOVED_SENTENCES, build.REMOVED_QUESTIONS, build.UNSCORED_CLOZES:
        if made[name]:
            log.info("%s: %s", name, f"{made[name]:,}")
    for name, questions in planned.prepared.questions.items():
        if seen := len(questions) - len(planned.splits[name]):
            log.info(
                "%s: %d of %d are not scored, as the older run may have trained on them", name, seen, len(questions)
            )


def _claim(run: RunFolder, planned: Plan) -> None:
    """Starts the folder, or checks that what it holds is this very run."""
    description = _describe(planned)
    if run.exists():
        _check_same(run, description, planned)
        if run.is_finished():
            run.contents()
            with run.reading(WEIGHTS) as weights:
                weights.stat()
            return
    run.start(description, _files(planned))


def _check_same(run: RunFolder, new: Description, planned: Plan) -> None:
    old = run.description()
    as_it_was = dataclasses.replace(planned.curriculum, config=old.config.train)
    free = _FREE_TO_CHANGE | (planned.idle.keys() & idle_settings(old.config, as_it_was).keys())
    older, newer = old.config.train.init_from, new.config.train.init_from
    if older and newer and Path(older).name == Path(newer).name and not RunFolder(older).exists():
        free |= {"train.init_from"}  # that run has moved
    before, now = flatten(old.config) | {"custom": old.custom}, flatten(new.config) | {"custom": new.custom}
    advice = "give --out a new folder, or delete that one"
    if changes := [f"{key} was {before[key]!r}" for key in now if before[key] != now[key] and key not in free]:
        raise InputError(f"{run.location} holds a run with another config ({', '.join(changes[:4])}): {advice}")
    if old.format == FORMAT:
        if old.data_checksum != new.data_checksum:
            raise InputError(f"{run.location} holds a run with other data: {advice}")
    elif run.is_finished():
        log.warning(
            "%s was trained by an earlier casejax, so whether it had the same data cannot be told", run.location
        )
    else:
        raise InputError(
            f"{run.location} was begun by an earlier casejax, which prepared its data differently: "
            "finish it with that version, or give --out a new folder"
        )


def _commonest(planned: Plan) -> dict[str, str]:
    in_posts, in_questions = planned.mentions("posts"), planned.mentions("questions")
    mentions = {"posts": in_posts, "questions": in_questions if in_questions.any() else in_posts}
    return {source: planned.prepared.vocabulary.answers[counts.argmax()] for source, counts in mentions.items()}


def _describe(planned: Plan) -> Description:
    prepared = planned.prepared
    uses = np.bincount(prepared.array("post_tags").ravel()).tolist()
    return Description(
        format=FORMAT,
        config=planned.config,
        constants=planned.blueprint.constants,
        custom=planned.custom.given(),
        data_checksum=prepared.summary.checksum,
        channels=planned.blueprint.channels,
        commonest=_commonest(planned),
        mentions=(planned.mentions("posts") + planned.mentions("questions")).tolist(),
        tag_uses={prepared.vocabulary.words[tag]: count for tag, count in enumerate(uses) if tag and count},
        files={},
    )


def _files(planned: Plan) -> dict[str, Path]:
    """What the run keeps of the prepared data, by its name there."""
    prepared = planned.prepared
    files = {"vocabulary.json": prepared.folder / "vocabulary.json"}
    scored = _scored_files(planned, planned.older) if planned.older else prepared.folder
    files |= {name: scored / name for name in ("questions.json", FINGERPRINTS) if (scored / name).exists()}
    tables = prepared.table_files(channel.table for channel in planned.blueprint.channels)
    files |= {f"tables/{table}.npz": path for table, path in tables.items()}
    for name in planned.blueprint.collators:
        paths = files_under(_collator_files(planned, name))
        files |= {f"encoders/{name}/{path.name}": path for path in paths if path.name != "checksums.json"}
    return files


def _scored_files(planned: Plan, older: RunFolder) -> Path:
    """For a run with an ancestor: its own splits, and the fingerprints of all that either has trained on."""

    def write(folder: Path) -> None:
        write_json(folder / "questions.json", planned.splits, indent=-1)
        if (inherited := older.fingerprints()) is not None:
            np.save(folder / FINGERPRINTS, np.union1d(planned.prepared.array("fingerprints"), inherited))

    return planned.prepared.cached(f"ancestor.{_digest(older.description())}", write)


def _collator_files(planned: Plan, name: str) -> Path:
    """The files that an encoder or scorer needs beside weights, written once for each `[model]`."""
    model, collator = planned.config.model, planned.blueprint.collators[name]
    source = user_path(model.encoder)
    checkpoint = [*source.glob("*.json"), *source.glob("vocab.txt")] if name == PRETRAINED else []
    key = _digest([model, sorted(map(checksum, checkpoint))])
    return planned.prepared.cached(
        f"encoder.{name}.{key}", lambda folder: collator.write_files(planned.config, planned.prepared, folder)
    )


def _digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value), digest_size=8).hexdigest()
