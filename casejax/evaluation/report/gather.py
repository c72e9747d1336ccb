"""Gathering what the report shows of a run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from casejax.evaluation.diagnose import SHOWN, answers_of_parts
from casejax.evaluation.metrics import Outcomes
from casejax.evaluation.report.charts import Dot, calibration_charts, entity_map, learning_charts
from casejax.evaluation.report.render import Mistake, Report
from casejax.inference.predictor import Model
from casejax.run.folder import RunFolder
from casejax.run.metrics import read_metrics
from casejax.sources.records import Question
from casejax.text.blank import split_at_blank

_MOST_MISTAKES = 5000
_MOST_DOTS = 300


def gather(
    run: RunFolder,
    model: Model,
    questions: Sequence[Question],
    as_posts: bool,
    found: Outcomes,
    scores: Mapping[str, Any],
) -> Report:
    description, right = run.description(), found.ranks == 1
    with run.reading("metrics.jsonl"):
        learning = learning_charts(read_metrics(run.path))
    return Report(
        run=run.path.resolve().name,
        system=description.config.model.name,
        split=scores["split"],
        scores=scores,
        calibration=calibration_charts(found.probabilities[:, 0], right),
        learning=learning,
        dots=_dots(model, np.array(description.mentions)),
        mistakes=_mistakes(model, questions, as_posts, found),
        wrong=int((~right).sum()),
    )


def _dots(model: Model, mentions: np.ndarray) -> list[Dot]:
    if model.params.output is None:
        return []
    commonest = np.argsort(-mentions, kind="stable")[: min(_MOST_DOTS, np.count_nonzero(mentions))]
    vectors = np.asarray(model.params.output.weight).T[commonest]
    return entity_map([model.answers[place] for place in commonest], vectors)


def _mistakes(model: Model, questions: Sequence[Question], as_posts: bool, found: Outcomes) -> list[Mistake]:
    surest = np.argsort(-found.probabilities[:, 0], kind="stable")
    rows = surest[found.ranks[surest] != 1][:_MOST_MISTAKES].tolist()
    mistakes = []
    for row, parts in zip(rows, answers_of_parts(model, [questions[row] for row in rows], as_posts), strict=True):
        question, whole = questions[row], model.named(found.answers[row, :SHOWN], found.probabilities[row, :SHOWN])
        before, after = split_at_blank(question.text)
        opinions = {"whole model": whole, **parts}
        mistakes.append(Mistake(before, after, question.tags, question.answer, int(found.ranks[row]), opinions))
    return mistakes
