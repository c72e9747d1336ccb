"""Gathering what the report shows of a run."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from casejax.config import DataConfig
from casejax.evaluation.diagnose import SHOWN, answers_of_parts
from casejax.evaluation.metrics import Outcomes
from casejax.evaluation.report.charts import calibration_charts, learning_charts
from casejax.evaluation.report.entity_map import EntityMap, entity_map
from casejax.evaluation.report.render import Data, Mistake, Report
from casejax.evaluation.report.thresholds import WANTED_ACCURACIES, lowest_threshold
from casejax.inference.predictor import Predictor
from casejax.run.folder import RunFolder
from casejax.run.metrics import read_metrics
from casejax.sources.records import Question
from casejax.text.blank import split_at_blank

_MOST_MISTAKES = 5000


def gather(
    run: RunFolder,
    model: Predictor,
    questions: Sequence[Question],
    as_posts: bool,
    found: Outcomes,
    scores: Mapping[str, Any],
) -> Report:
    description = run.description()
    confidence, right = found.probabilities[:, 0], found.ranks == 1
    with run.reading("metrics.jsonl"):
        learning = learning_charts(read_metrics(run.path), scores.get("dev_metric"))
    data = Data(
        sources=_sources(description.config.data),
        training_clozes=sum(description.mentions),
        candidates=len(model.answers),
        split=scores["split"],
        as_posts=as_posts,
        from_definitions=not (description.config.data.questions or description.config.data.quasar),
        end_at_blank=not any(split_at_blank(question.text)[1] for question in questions),
    )
    return Report(
        run=run.name,
        system=description.config.model.name,
        data=data,
        scores=scores,
        thresholds={wanted: lowest_threshold(wanted, confidence, right, found.groups) for wanted in WANTED_ACCURACIES},
        calibration=calibration_charts(confidence, right),
        learning=learning,
        map=_map(model, np.array(description.mentions)),
        mistakes=_mistakes(model, questions, as_posts, found),
        wrong=int((~right).sum()),
    )


def _sources(data: DataConfig) -> list[str]:
    """Files are named without their folders, because a report gets passed around."""
    sources = []
    if data.site:
        sources.append(f"the Stack Exchange site {PurePath(data.site).name.removesuffix('.7z')}")
    if data.docstrings:
        sources.append(f"the docstrings of {_file_names(data.docstrings)}")
    if data.quasar:
        sources.append("the QUASAR-S corpus of Stack Overflow posts")
    if data.posts:
        sources.append(f"the posts in {_file_names(data.posts)}")
    return sources


def _file_names(paths: Sequence[str]) -> str:
    names = ", ".join(PurePath(path).name or path for path in paths[:3])
    return f"{names} and {len(paths) - 3} more" if len(paths) > 3 else names


def _map(model: Predictor, mentions: np.ndarray) -> EntityMap | None:
    return entity_map(model.answers, np.asarray(model.embeddings), mentions) if model.has_embeddings else None


def _mistakes(model: Predictor, questions: Sequence[Question], as_posts: bool, found: Outcomes) -> list[Mistake]:
    surest = np.argsort(-found.probabilities[:, 0], kind="stable")
    rows = surest[found.ranks[surest] != 1][:_MOST_MISTAKES].tolist()
    mistakes = []
    for row, parts in zip(rows, answers_of_parts(model, [questions[row] for row in rows], as_posts), strict=True):
        question, whole = questions[row], model.named(found.answers[row, :SHOWN], found.probabilities[row, :SHOWN])
        before, after = split_at_blank(question.text)
        top_answers = {"whole model": whole, **parts}
        mistakes.append(Mistake(before, after, question.tags, question.answer, int(found.ranks[row]), top_answers))
    return mistakes
