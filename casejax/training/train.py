"""From settings to a finished run folder: plan, train, calibrate, score."""

import contextlib
import time
from pathlib import Path
from typing import Any

import jax

from casejax.config import Settings, cache_folder, flatten, merge
from casejax.data import build
from casejax.errors import InputError
from casejax.evaluation.calibrate import calibrate
from casejax.evaluation.score import dev_score, score_splits
from casejax.evaluation.splits import MEASURED
from casejax.inference.predictor import Predictor
from casejax.model.params import Params
from casejax.run.checkpoints import Checkpoints
from casejax.run.description import TRAINING_VERSION
from casejax.run.folder import WEIGHTS, RunFolder
from casejax.run.metrics import Metrics
from casejax.run.trees import load_arrays
from casejax.support.files import remove
from casejax.support.progress import log
from casejax.systems import NO_CUSTOM, Custom
from casejax.training.claim import FREE_TO_CHANGE, claim, collator_files, commonest_answers, digest
from casejax.training.hardware import describe_devices, resolve_precision
from casejax.training.init import starting_params
from casejax.training.loop import Trainer
from casejax.training.mesh import all_hosts_or_none, from_leader, is_leader, make_mesh, on_any_host
from casejax.training.plan import Plan, check_can_learn, plan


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
                claim(run, planned)
        if on_any_host(is_leader() and run.is_finished()):
            log.info("%s is already trained", run.location)
            return run.final_scores() if is_leader() else None
        with all_hosts_or_none():
            model = model or assemble(planned)

        before = _train_before_refit(settings, planned, run) if planned.config.train.refit else None
        hardware = {"device": describe_devices(), "precision": _precision(planned)}
        log.info("training on %(device)s, in %(precision)s", hardware)
        _log_removed(planned)
        checkpoints = Checkpoints(run.location, run.mirror)
        model = _fit(model, planned, checkpoints, run)
        params, scores = _as_before_refit(model, before) if before else _calibrate_and_score(model, planned)
        with all_hosts_or_none():
            if is_leader():
                run.finish(params, scores | hardware | {"seconds": round(time.monotonic() - began, 1)})
                checkpoints.clear()
                if before:
                    remove(before.path)
        return run.final_scores() if is_leader() else None


def _calibrate_and_score(model: Predictor, planned: Plan) -> tuple[Params, dict[str, Any]]:
    log.info("calibrating and scoring")
    model, errors = calibrate(model, planned.splits)
    scores = score_splits(model, planned.splits, commonest_answers(planned))
    return model.params, scores | {"cross_fitted_calibration_error": errors}


def _train_before_refit(settings: Settings, planned: Plan, run: RunFolder) -> RunFolder:
    """The same run with its held-out text, to be scored and calibrated. It is in the cache until the refit ends."""
    place = str(run.location) if run.remote else str(run.path.resolve())
    name = digest([place, planned.config, planned.prepared.folder.name, TRAINING_VERSION])
    before = RunFolder(cache_folder() / "runs" / f"before-refit-{name}")
    train(merge(settings, {"train": {"refit": False}}), before.location, planned.custom)
    log.info("refitting, with the held-out text too")
    return before


def _as_before_refit(model: Predictor, before: RunFolder) -> tuple[Params, dict[str, Any]]:
    """A refit has nothing left to be calibrated or scored on. Only the first host has the run from before."""
    if not is_leader():
        return model.params, {}
    with before.reading(WEIGHTS) as weights:
        params = model.params.replace(log_temperature=load_arrays(weights)["log_temperature"])
    return params, before.final_scores() | {MEASURED: "before the refit"}


def _is_begun(run: RunFolder) -> bool:
    run.check_writable()
    return run.exists()


def _check_hosts_agree(planned: Plan) -> None:
    """Each reads its own copy of the data. Hosts that took different steps would wait for one another for ever."""
    settings = {key: repr(value) for key, value in flatten(planned.config).items() if key not in FREE_TO_CHANGE}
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
        collator.read_files(collator_files(planned, name))
    index = blueprint.index_tables(planned.prepared.counts(channel.table for channel in blueprint.channels))
    return Predictor(blueprint, index, starting_params(planned))


def _fit(model: Predictor, planned: Plan, checkpoints: Checkpoints, run: RunFolder) -> Predictor:
    curriculum = planned.curriculum

    def score(params: Params, stage: str) -> float | None:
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
