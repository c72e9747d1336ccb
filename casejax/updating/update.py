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
from casejax.data.additions import LEARNT_BEFORE, Base, build_additions
from casejax.data.counts import Counts, added, save_counts
from casejax.data.prepared import Prepared, workers_for
from casejax.errors import InputError
from casejax.evaluation.score import score_splits
from casejax.evaluation.splits import Splits
from casejax.inference.predictor import Predictor
from casejax.model.gated import Gated
from casejax.run.description import Description, SizesAtTraining
from casejax.run.folder import FINGERPRINTS, QUESTIONS, SOURCES, RunFolder
from casejax.run.outputs import check_new_run, new_run
from casejax.run.saving import earlier_scores
from casejax.search.sources import StoredPosts
from casejax.sources.read import input_files
from casejax.support.files import files_under, write_json
from casejax.support.progress import log
from casejax.updating import lifts
from casejax.updating.new_answers import with_new_answers


def update(model: Predictor, run: RunFolder, data: dict[str, Any], target: RunFolder) -> None:
    """Writes in `target` the `model` of `run`, as it is after the posts that the `[data]` section names."""
    began = time.monotonic()
    check_new_run("update", target)
    if not all(collator.can_update for collator in model.collators.values()):
        raise InputError(f"a {model.blueprint.model.name} run cannot be updated: train it again, on all the posts")
    contents = run.contents()
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        additions = _prepare(model, run, data, Path(scratch))
        _log(additions, model)
        description = _describe(run.description(), additions, model)
        tables = _changed_tables(run, additions, description)
        unchanged = {name: run.counts(name) for name in {each.table for each in model.channels} - tables.keys()}
        updated = _updated(model, additions, tables | unchanged, description)
        splits = _still_unseen(run.questions(), additions)
        if any(splits.values()):
            scores = score_splits(updated, splits, description.commonest)
        else:
            scores = earlier_scores(run, "an update")
        with new_run(target) as saved:
            saved.start(description, contents | _write_files(run, additions, tables, splits))
            saved.finish(updated.params, scores | {"seconds": round(time.monotonic() - began, 1)})


def _prepare(model: Predictor, run: RunFolder, given: dict[str, Any], folder: Path) -> Prepared:
    data, fingerprints = msgspec.convert(given, DataConfig), run.fingerprints()
    if not data.posts:
        raise InputError("an update needs posts")
    base = Base(
        run.description().config.data,
        model.vocabulary,
        fingerprints=np.zeros(0, np.uint64) if fingerprints is None else fingerprints,
        scored=[*itertools.chain.from_iterable(run.questions().values())],
    )
    with workers_for(input_files(data)) as map_parts:
        build_additions(data, base, folder, map_parts)
    return Prepared(folder)


def _describe(before: Description, additions: Prepared, model: Predictor) -> Description:
    mentions, stored = np.array(additions.summary.mentions), model.vocabulary.stored
    mentions[: len(before.mentions)] += before.mentions
    gains_channel = model.blueprint.has_gates and lifts.CHANNEL not in before.channels
    so_far = SizesAtTraining(len(stored.words), len(stored.answers), sum(before.mentions), stored.corpus_size)
    return msgspec.structs.replace(
        before,
        data_checksum=f"{before.data_checksum}+{additions.summary.checksum}",
        channels=(*before.channels, lifts.CHANNEL) if gains_channel else before.channels,
        mentions=mentions.tolist(),
        tag_uses=dict(Counter(before.tag_uses) + Counter(additions.tag_uses())),
        trained=before.trained or so_far,
    )


def _changed_tables(run: RunFolder, additions: Prepared, description: Description) -> dict[str, Counts]:
    """Those of posts are added to, and those of spelling and of lifts are made again."""
    names = {channel.table for channel in description.channels}
    tables = additions.counts(name for name in names if name.startswith(("posts.", "spelling.")))
    tables |= {name: added([run.counts(name), new]) for name, new in tables.items() if name.startswith("posts.")}
    if lifts.CHANNEL in description.channels and description.trained:
        earlier = [run.counts(lifts.UPDATE_COUNTS)] if run.description().trained else []
        counts = added([*earlier, *additions.counts([f"posts.{lifts.CHANNEL.keys}"]).values()])
        found = lifts.lifts(counts, additions.vocabulary, np.array(description.mentions), description.trained)
        tables |= {lifts.UPDATE_COUNTS: counts, lifts.CHANNEL.table: found}
    return tables


def _updated(model: Predictor, additions: Prepared, tables: dict[str, Counts], description: Description) -> Predictor:
    vocabulary, channels, params = additions.vocabulary, description.channels, model.params
    if isinstance(params, Gated) and description.trained:
        params = lifts.with_gate(params, len(vocabulary.answers) - description.trained.answers)
    collators = {name: copy.copy(collator) for name, collator in model.collators.items()}
    for collator in collators.values():
        collator.vocabulary = vocabulary
    blueprint = dataclasses.replace(model.blueprint, vocabulary=vocabulary, collators=collators, channels=channels)
    mentions = np.split(np.array(description.mentions), [len(model.answers)])
    return with_new_answers(blueprint, blueprint.index_tables(tables), params, additions, *mentions)


def _still_unseen(splits: Splits, additions: Prepared) -> Splits:
    """The new posts are all learnt, so a held-out sentence that has a copy in them is no longer scored."""
    copied = additions.summary.copied_questions
    if copied:
        log.info("held-out clozes that are no longer scored, as the new posts hold them: %s", f"{len(copied):,}")
    unseen, start = {}, 0
    for name, questions in splits.items():
        unseen[name] = list(itertools.compress(questions, ~np.isin(start + np.arange(len(questions)), copied)))
        start += len(questions)
    return unseen


def _log(additions: Prepared, before: Predictor) -> None:
    made, vocabulary = additions.summary.made, additions.vocabulary
    answers, words = vocabulary.answers[len(before.answers) :], len(vocabulary.words) - len(before.vocabulary.words)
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
        StoredPosts.load(run.path / SOURCES).followed_by(StoredPosts.of(additions)).save(
            additions.vocabulary, folder / SOURCES
        )
    return {path.relative_to(folder).as_posix(): path for path in files_under(folder)}
