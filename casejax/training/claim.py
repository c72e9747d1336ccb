"""Starting a run's folder with what it keeps of a plan, or checking that the folder holds this very run."""

import dataclasses
import hashlib
from pathlib import Path

import msgspec
import numpy as np

from casejax.config import flatten
from casejax.errors import InputError
from casejax.run.description import FORMAT, TRAINING_VERSION, Description
from casejax.run.folder import FINGERPRINTS, QUESTIONS, SOURCES, WEIGHTS, RunFolder
from casejax.search.sources import StoredPosts
from casejax.support.files import SEAL, checksum, files_under, user_path, write_json
from casejax.support.progress import log
from casejax.systems import PRETRAINED
from casejax.training.idle import idle_settings
from casejax.training.plan import Plan

FREE_TO_CHANGE = {"data.root", "train.checkpoint_seconds"}


def claim(run: RunFolder, planned: Plan) -> None:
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
    if (old.format, old.training_version) != (FORMAT, TRAINING_VERSION) and not run.is_finished():
        raise InputError(
            f"{run.location} was begun by another version of casejax, which trained differently: "
            "finish it with that version, or give --out a new folder"
        )
    as_it_was = dataclasses.replace(planned.curriculum, config=old.config.train)
    free = FREE_TO_CHANGE | (planned.idle.keys() & idle_settings(old.config, as_it_was).keys())
    older, newer = old.config.train.init_from, new.config.train.init_from
    if older and newer and Path(older).name == Path(newer).name and not RunFolder(older).exists():
        free |= {"train.init_from"}  # that run has moved
    before, now = flatten(old.config) | {"custom": old.custom}, flatten(new.config) | {"custom": new.custom}
    advice = "give --out a new folder, or delete that one"
    if changes := [f"{key} was {before[key]!r}" for key in now if before[key] != now[key] and key not in free]:
        raise InputError(f"{run.location} holds a run with another config ({', '.join(changes[:4])}): {advice}")
    if old.format != FORMAT:
        log.warning(
            "%s was trained by an earlier casejax, so whether it had the same data cannot be told", run.location
        )
    elif old.data_checksum != new.data_checksum:
        raise InputError(f"{run.location} holds a run with other data: {advice}")


def commonest_answers(planned: Plan) -> dict[str, str]:
    in_posts, in_questions = planned.mentions("posts"), planned.mentions("questions")
    mentions = {"posts": in_posts, "questions": in_questions if in_questions.any() else in_posts}
    return {origin: planned.prepared.vocabulary.answers[counts.argmax()] for origin, counts in mentions.items()}


def _describe(planned: Plan) -> Description:
    prepared = planned.prepared
    return Description(
        format=FORMAT,
        config=planned.config,
        constants=planned.blueprint.constants,
        custom=planned.custom.given(),
        data_checksum=prepared.summary.checksum,
        channels=planned.blueprint.channels,
        commonest=commonest_answers(planned),
        mentions=(planned.mentions("posts") + planned.mentions("questions")).tolist(),
        tag_uses=prepared.tag_uses(),
        files={},
        training_version=TRAINING_VERSION,
    )


def _files(planned: Plan) -> dict[str, Path]:
    """What the run keeps of the prepared data, by its name there."""
    prepared = planned.prepared
    files = {"vocabulary.json": prepared.folder / "vocabulary.json"}
    scored = _scored_files(planned, planned.older) if planned.older else prepared.folder
    files |= {name: scored / name for name in (QUESTIONS, FINGERPRINTS) if (scored / name).exists()}
    tables = prepared.table_files(channel.table for channel in planned.blueprint.channels)
    files |= {f"tables/{table}.npz": path for table, path in tables.items()}
    folders = {f"encoders/{name}": collator_files(planned, name) for name in planned.blueprint.collators}
    if planned.config.data.keep_sources:
        folders[SOURCES] = prepared.cached(SOURCES, lambda new: StoredPosts.of(prepared).save(prepared.vocabulary, new))
    for name, folder in folders.items():
        files |= {f"{name}/{path.name}": path for path in files_under(folder) if path.name != SEAL}
    return files


def _scored_files(planned: Plan, older: RunFolder) -> Path:
    """For a run with an ancestor: its own splits, and the fingerprints of all that either has trained on."""

    def write(folder: Path) -> None:
        write_json(folder / QUESTIONS, planned.splits, indent=-1)
        if (inherited := older.fingerprints()) is not None:
            np.save(folder / FINGERPRINTS, np.union1d(planned.prepared.array("fingerprints"), inherited))

    return planned.prepared.cached(f"ancestor.{digest(older.description())}", write)


def collator_files(planned: Plan, name: str) -> Path:
    """The files that an encoder or scorer needs beside weights, written once for each `[model]`."""
    model, collator = planned.config.model, planned.blueprint.collators[name]
    source = user_path(model.encoder)
    checkpoint = [*source.glob("*.json"), *source.glob("vocab.txt")] if name == PRETRAINED else []
    key = digest([model, sorted(map(checksum, checkpoint))])
    return planned.prepared.cached(
        f"encoder.{name}.{key}", lambda folder: collator.write_files(planned.config, planned.prepared, folder)
    )


def digest(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value), digest_size=8).hexdigest()
