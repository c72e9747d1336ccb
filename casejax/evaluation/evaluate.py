"""A run's full evaluation on one set of questions: what `casejax eval` prints."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from casejax.data.holdout import ScoredQuestions
from casejax.errors import InputError
from casejax.evaluation.diagnose import diagnose
from casejax.evaluation.metrics import Outcomes, summarise
from casejax.evaluation.score import dev_metric, outcomes, score_splits
from casejax.evaluation.splits import headline_split, is_posts, unfinished
from casejax.inference.predictor import Predictor
from casejax.run.folder import RunFolder
from casejax.sources.records import Question

BESIDE = {"test-posts": "held_out_posts", "test": "held_out_questions"}
"""The key for whichever test split is not the headline."""


class Evaluation(NamedTuple):
    questions: Sequence[Question]
    as_posts: bool
    outcomes: Outcomes
    scores: dict[str, Any]


def evaluate_split(model: Predictor, run: RunFolder, split: str | None = None, typing: bool = False) -> Evaluation:
    """On one of the run's own splits. By default it is the headline split, with the other test split beside it."""
    splits = run.questions()
    name = split or headline_split(splits)
    if name not in splits:
        raise InputError(f"there is no split {name!r}: the splits are {', '.join(splits)}")
    if not splits[name]:
        raise InputError(f"the {name} split of {run.location} has no questions; give a file of them")
    evaluation = _evaluate(model, run, name, splits[name], is_posts(name), typing)
    if not (split or typing):
        (other,) = BESIDE.keys() - {name}
        beside = score_splits(model, dict.fromkeys(BESIDE, ()) | {other: splits[other]}, run.description().commonest)
        if other in beside:
            evaluation.scores[BESIDE[other]] = beside[other]
    return evaluation


def evaluate_questions(
    model: Predictor, run: RunFolder, name: str, questions: Sequence[Question], typing: bool = False
) -> Evaluation:
    """On the caller's questions. If the run trained on any of them, the others are also scored apart, as "unseen"."""
    if not questions:
        raise InputError(f"{name} has no questions")
    evaluation = _evaluate(model, run, name, questions, False, typing)
    if (fingerprints := run.fingerprints()) is not None:
        is_seen = ScoredQuestions(questions, model.vocabulary.lexicon).trained_on(fingerprints)
        evaluation.scores["trained_on"] = int(is_seen.sum())
        if is_seen.any() and not is_seen.all():
            evaluation.scores["unseen"] = summarise(Outcomes(*(column[~is_seen] for column in evaluation.outcomes)))
    return evaluation


def _evaluate(
    model: Predictor, run: RunFolder, name: str, questions: Sequence[Question], as_posts: bool, typing: bool
) -> Evaluation:
    description = run.description()
    questions = unfinished(questions) if typing else questions
    found = outcomes(model, questions, as_posts, description.commonest["posts" if as_posts else "questions"])
    scores = summarise(found) | diagnose(model, description, questions, found.ranks, as_posts)
    return Evaluation(questions, as_posts, found, scores | {"split": name, "dev_metric": dev_metric(run.questions())})
