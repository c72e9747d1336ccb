"""Asking a trained model where it loses right answers, and what each of its parts would answer."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from casejax.data.clozes import WINDOW
from casejax.evaluation.attenuation import by_frequency, funnel
from casejax.inference.answers import Answers
from casejax.inference.predictor import Model
from casejax.model.batch import Batch
from casejax.model.channels import Tables
from casejax.model.fusion import LANGUAGE_MODEL, Params, calibrated_logits, contributions
from casejax.model.ranking import Ranking, rank
from casejax.run.folder import Description
from casejax.sources.records import Question

SHOWN = 3
"""How many of each part's answers are given."""
_CHUNK, _BATCH = 1024, 64


def diagnose(
    model: Model, description: Description, questions: Sequence[Question], ranks: np.ndarray, as_posts: bool = False
) -> dict[str, Any]:
    """Answer attenuation, and accuracy by frequency in training. `ranks` are those of `Outcomes`."""
    chunks = [_before_ranking(model, chunk, as_posts) for chunk in model.chunks(questions, _CHUNK)]
    passes = {stage: np.concatenate([chunk[stage] for chunk in chunks]) for stage in chunks[0]}
    places = {"chosen": 1} if _searcher(model) else {f"in the top {k}": k for k in (100, 10, 1)}
    passes |= {stage: (ranks > 0) & (ranks <= k) for stage, k in places.items()}

    entity = model.vocabulary.lexicon.entity
    counts = {
        "tag": np.array([description.tag_uses.get(entity(q.tags[0]), 0) if q.tags else 0 for q in questions]),
        "answer": np.array([*description.mentions, 0])[model.right_answers(questions)],
    }
    return {
        "attenuation": funnel(passes),
        "by_frequency": {name: by_frequency(seen, ranks == 1) for name, seen in counts.items()},
    }


def _searcher(model: Model) -> Any:
    return next((feed for feed in model.feeds.values() if hasattr(feed, "survival")), None)


def _before_ranking(model: Model, questions: Sequence[Question], as_posts: bool) -> dict[str, np.ndarray]:
    answers = model.right_answers(questions)
    is_candidate = answers >= 0
    if feed := _searcher(model):
        passes = feed.survival(model.context_of(questions, as_posts), answers)
    else:
        passes = {"is a candidate": is_candidate}
        if model.tables.channels:
            passes["has any evidence"] = _has_evidence(model, model.batch_of(questions, as_posts), answers)
    return {stage: passed & is_candidate for stage, passed in passes.items()}


def _has_evidence(model: Model, batch: Batch, answers: np.ndarray) -> np.ndarray:
    """Whether any row that a question looks up has a count for its answer."""
    found, shelves = np.zeros(len(answers), bool), jax.device_get(model.tables.shelves)
    for channel in model.tables.channels:
        table, rows = shelves[channel.shelf], np.asarray(batch.rows[channel.name])
        cells = table.starts[rows][..., None] + np.arange(table.width)
        in_run = (cells < table.starts[rows + 1][..., None]) & (table.answers[cells] == answers[:, None, None])
        found |= in_run.any((1, 2)) | table.dense[table.dense_rows[rows], answers[:, None]].any(1)
    return found


def answers_of_parts(model: Model, questions: Sequence[Question], as_posts: bool) -> Iterator[dict[str, Answers]]:
    """For each question, the answers of the language model alone and of the counts alone, if the model has both."""
    if not (model.feeds and model.tables.channels):
        yield from ({} for _ in questions)
        return
    for chunk in model.chunks(questions, _BATCH):
        # One shape, so that one program is compiled.
        batch = model.batch_of(chunk + chunk[-1:] * (_BATCH - len(chunk)), as_posts, WINDOW)
        parts = jax.device_get(_apart(model.params, model.tables, batch))
        for row in range(len(chunk)):
            yield {
                name: model.named(ranking.answers[row], ranking.probabilities[row]) if spread[row] else Answers()
                for name, (ranking, spread) in zip((LANGUAGE_MODEL, "counts"), parts, strict=True)
            }


@jax.jit
def _apart(params: Params, tables: Tables, batch: Batch) -> list[tuple[Ranking, jax.Array]]:
    language = contributions(params, tables, batch)[LANGUAGE_MODEL]
    # One pass with W and b at zero is far cheaper than a pass for each channel.
    output, kind_bias = jax.tree.map(jnp.zeros_like, (params.output, params.kind_bias))
    counts = calibrated_logits(params.replace(output=output, kind_bias=kind_bias), tables, batch)
    return [(rank(logits, SHOWN), jnp.ptp(logits, -1)) for logits in (language, counts)]
