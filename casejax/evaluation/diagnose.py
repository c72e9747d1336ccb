"""Asking a trained model where it loses right answers, and what each of its parts would answer."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from casejax.data.clozes import LONGEST_SIDE
from casejax.evaluation.attenuation import by_frequency, funnel
from casejax.inference.answers import Answers
from casejax.inference.dispatch import concatenate_trees
from casejax.inference.predictor import Predictor
from casejax.model.batch import Batch
from casejax.model.case import LanguageModel
from casejax.model.params import LANGUAGE_MODEL
from casejax.model.predict import Ranking, inverse_temperature, rank
from casejax.model.sparse import Tables
from casejax.run.description import Description
from casejax.sources.records import Question
from casejax.training.mesh import across_hosts

SHOWN = 3
"""How many of each part's answers are given."""
_CHUNK, _BATCH = 1024, 64


def diagnose(
    model: Predictor, description: Description, questions: Sequence[Question], ranks: np.ndarray, as_posts: bool = False
) -> dict[str, Any]:
    """Answer attenuation, and accuracy by frequency in training. `ranks` are those of `Outcomes`."""

    def before_ranking(share: Sequence[Question]) -> OrderedDict[str, np.ndarray]:
        # JAX would sort the stages of a plain dict.
        chunks = model.chunks(share, _CHUNK)
        return concatenate_trees(OrderedDict(_before_ranking(model, chunk, as_posts)) for chunk in chunks)

    passes = across_hosts(before_ranking, questions)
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


def _searcher(model: Predictor) -> Any:
    return next((each for each in model.collators.values() if hasattr(each, "survival")), None)


def _before_ranking(model: Predictor, questions: Sequence[Question], as_posts: bool) -> dict[str, np.ndarray]:
    answers = model.right_answers(questions)
    is_candidate = answers >= 0
    if searcher := _searcher(model):
        passes = searcher.survival(model.context_of(questions, as_posts), answers)
    else:
        passes = {"is a candidate": is_candidate}
        if model.tables.channels:
            passes["has any evidence"] = _has_evidence(model.tables, model.batch_of(questions, as_posts), answers)
    return {stage: passed & is_candidate for stage, passed in passes.items()}


def _has_evidence(tables: Tables, batch: Batch, answers: np.ndarray) -> np.ndarray:
    """Whether any row that a question looks up has a count for its answer."""
    found = np.zeros(len(answers), bool)
    for stack, lookup in batch.lookups.items():
        table, rows = jax.device_get(tables.stacks[stack]), lookup.rows
        cells = table.starts[rows][..., None] + np.arange(table.width)
        in_row = (cells < table.starts[rows + 1][..., None]) & (table.answers.ravel()[cells] == answers[:, None, None])
        found |= in_row.any((1, 2)) | table.dense[table.dense_rows[rows], answers[:, None]].any(1)
    return found


def answers_of_parts(model: Predictor, questions: Sequence[Question], as_posts: bool) -> Iterator[dict[str, Answers]]:
    """For each question, the answers of the language model alone and of the counts alone, if the model has both."""
    if not (model.collators and model.tables.channels):
        yield from ({} for _ in questions)
        return
    for chunk in model.chunks(questions, _BATCH):
        # One shape, so that one program is compiled.
        batch = model.batch_of([*chunk, *[chunk[-1]] * (_BATCH - len(chunk))], as_posts, LONGEST_SIDE)
        parts = jax.device_get(_apart(model.params, model.tables, batch))
        for row in range(len(chunk)):
            yield {
                name: model.named(ranking.answers[row], ranking.probabilities[row]) if spread[row] else Answers()
                for name, (ranking, spread) in zip((LANGUAGE_MODEL, "counts"), parts, strict=True)
            }


@jax.jit
def _apart(params: LanguageModel, tables: Tables, batch: Batch) -> list[tuple[Ranking, jax.Array]]:
    """For the language model and for the counts: the best answers, and how much the logits differ at all."""
    h = params.states(batch)
    log_f = params.log_f(batch, h)
    counts = params.fuse(tables, batch, h, jnp.zeros_like(log_f))
    scale = inverse_temperature(params, batch, log_f + counts - (log_f + counts).max(-1, keepdims=True))
    return [(rank(logits * scale, SHOWN), jnp.ptp(logits, -1)) for logits in (log_f, counts)]
