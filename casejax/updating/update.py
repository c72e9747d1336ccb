"""An update adds the new posts' counts to the tables, and gives each new answer weights like those of its kind."""

import copy
import dataclasses
import itertools
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from casejax.config import DataConfig, cache_folder
from casejax.data.additions import LEARNT_BEFORE, Older, build_additions
from casejax.data.counts import Counts, added, save_counts
from casejax.data.holdout import ScoredQuestions
from casejax.data.prepared import Prepared, workers_for
from casejax.errors import InputError
from casejax.evaluation.score import score_splits
from casejax.evaluation.splits import Splits
from casejax.inference.predictor import Predictor
from casejax.model.gated import Gated
from casejax.run.description import Description
from casejax.run.folder import FINGERPRINTS, QUESTIONS, SOURCES, RunFolder
from casejax.run.outputs import check_new_run, new_run
from casejax.run.saving import earlier_scores
from casejax.search.sources import Corpus
from casejax.sources.read import input_files
from casejax.support.files import files_under, write_json
from casejax.support.progress import log
from casejax.updating import lifts
from casejax.updating.new_answers import with_new_answers


def update(older: Predictor, run: RunFolder, data: dict[str, Any], target: RunFolder) -> None:
    """Writes in `target` the model `older`, of `run`, as it is after the posts that the `[data]` section names."""
    began = time.monotonic()
    check_new_run("update", target)
    if not all(collator.can_update for collator in older.collators.values()):
        raise InputError(f"a {older.blueprint.model.name} run cannot be updated: train it again, on all the posts")
    description, contents = run.description(), run.contents()
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        additions = _prepare(older, run, data, Path(scratch))
        tables = _tables(run, additions, older)
        model = _model(older, additions, tables, description)
        splits = _still_unseen(run.questions(), additions)
        _log(additions, older)
        if any(splits.values()):
            scores = score_splits(model, splits, description.commonest)
        else:
            scores = earlier_scores(run, "an update")
        files = contents | _write_files(run, additions, tables, splits)
        with new_run(target) as saved:
            saved.start(_describe(description, additions, model), files)
            saved.finish(model.params, scores | {"seconds": round(time.monotonic() - began, 1)})


def _prepare(model: Predictor, run: RunFolder, given: dict[str, Any], folder: Path) -> Prepared:
    data, fingerprints = msgspec.convert(given, DataConfig), run.fingerprints()
    if not data.posts:
        raise InputError("an update needs posts")
    known = np.zeros(0, np.uint64) if fingerprints is None else fingerprints
    with workers_for(input_files(data)) as map_parts:
        build_additions(data, Older(run.description().config.data, model.vocabulary, known), folder, map_parts)
    return Prepared(folder)


def _tables(run: RunFolder, additions: Prepared, older: Predictor) -> dict[str, Counts]:
    """Those of posts are added to, and those of spelling are made again. The others stay."""
    names = {channel.table for channel in older.channels}
    new = additions.counts(name for name in names if name.startswith(("posts.", "spelling.")))
    if older.blueprint.has_gates:
        new[lifts.CHANNEL.table] = lifts.lifts(additions, older.vocabulary, run.description().mentions)
    tables = {name: run.counts(name) for name in names if not name.startswith("spelling.")}
    return tables | {name: added([tables[name], table]) if name in tables else table for name, table in new.items()}


def _model(older: Predictor, additions: Prepared, tables: dict[str, Counts], description: Description) -> Predictor:
    vocabulary, channels, params = additions.vocabulary, older.blueprint.channels, older.params
    if isinstance(params, Gated) and lifts.CHANNEL not in channels:
        channels, params = (*channels, lifts.CHANNEL), lifts.with_gate(params)
    collators = {name: copy.copy(collator) for name, collator in older.collators.items()}
    for collator in collators.values():
        collator.vocabulary = vocabulary
    blueprint = dataclasses.replace(older.blueprint, vocabulary=vocabulary, collators=collators, channels=channels)
    return with_new_answers(blueprint, blueprint.index_tables(tables), params, additions, description.mentions)


def _still_unseen(splits: Splits, additions: Prepared) -> Splits:
    """The new posts are all learnt, so a held-out sentence that is among them is no longer scored."""
    fingerprints, lexicon = additions.array("fingerprints"), additions.vocabulary.lexicon
    unseen = {}
    for name, questions in splits.items():
        is_seen = ScoredQuestions(questions, lexicon).trained_on(fingerprints)
        unseen[name] = list(itertools.compress(questions, ~is_seen))
        if is_seen.any():
            log.info("%s: %d of %d are no longer scored, as the new posts hold them", name, is_seen.sum(), len(is_seen))
    return unseen


def _log(additions: Prepared, older: Predictor) -> None:
    made, vocabulary = additions.summary.made, additions.vocabulary
    answers, words = vocabulary.answers[len(older.answers) :], len(vocabulary.words) - len(older.vocabulary.words)
    log.info(
        "learnt %s posts, %s new words and %s new answers", *(f"{n:,}" for n in (made["posts"], words, len(answers)))
    )
    if answers:
        log.info("new answers: %s%s", ", ".join(answers[:20]), ", ..." if len(answers) > 20 else "")
    if made[LEARNT_BEFORE]:
        log.info("%s: %s", LEARNT_BEFORE, f"{made[LEARNT_BEFORE]:,}")
    for note in additions.summary.reading["notes"]:
        log.info("%s", note)


def _write_files(run: RunFolder, additions: Prepared, tables: dict[str, Counts], splits: Splits) -> dict[str, Path]:
    """Those of the new run that are not the old one's, by name."""
    folder = additions.folder / "run"
    (folder / "tables").mkdir(parents=True)
    additions.vocabulary.save(folder / "vocabulary.json")
    write_json(folder / QUESTIONS, splits, indent=-1)
    for name, table in tables.items():
        save_counts(folder / "tables" / f"{name}.npz", table)
    if (learnt := run.fingerprints()) is not None:
        np.save(folder / FINGERPRINTS, np.union1d(learnt, additions.array("fingerprints")))
    if run.has_sources():
        (folder / SOURCES).mkdir()
        Corpus.load(run.path / SOURCES).followed_by(Corpus.of(additions)).save(additions.vocabulary, folder / SOURCES)
    return {path.relative_to(folder).as_posix(): path for path in files_under(folder)}


def _describe(older: Description, additions: Prepared, model: Predictor) -> Description:
    mentions = np.array(additions.summary.mentions)
    mentions[: len(older.mentions)] += older.mentions
    return msgspec.structs.replace(
        older,
        data_checksum=f"{older.data_checksum}+{additions.summary.checksum}",
        channels=model.blueprint.channels,
        mentions=mentions.tolist(),
        tag_uses=dict(Counter(older.tag_uses) + Counter(additions.tag_uses())),
    )
