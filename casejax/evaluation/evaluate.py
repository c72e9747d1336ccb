"""A run's full evaluation on one set of questions: what `casejax eval` prints."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from casejax.data.holdout import ScoredQuestions
from casejax.errors import InputError
from casejax.evaluation.diagnose import diagnose
from casejax.evaluation.metrics import Outcomes, summarise
from casejax.evaluation.score import among_tags, by_answer, dev_metric, outcomes, score_split
from casejax.evaluation.splits import MEASURED, SCORED_SPLITS, headline_split, is_posts, unfinished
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


def saved_scores(run: RunFolder, split: str | None = None, typing: bool = False) -> dict[str, Any] | None:
    """For a run that was scored and no longer has held-out text, as after a refit. None for any other."""
    if any(run.questions().values()) or not (saved := run.final_scores()).get(MEASURED):
        return None
    if typing:
        raise InputError(f"{run.location} holds no held-out text to cut off: give a file of questions")
    if not (name := split or saved["headline"]):
        raise InputError(f"{run.location} was never scored: give a file of questions")
    if name not in SCORED_SPLITS or name not in saved:
        raise InputError(f"{run.location} has no scores for the split {name!r}; give a file of questions")
    beside = {key: saved[other] for other, key in BESIDE.items() if other in saved and other != name and not split}
    return saved[name] | beside | {"split": name, MEASURED: saved[MEASURED]}


def evaluate_split(model: Predictor, run: RunFolder, split: str | None = None, typing: bool = False) -> Evaluation:
    """On one of the run's own splits. By default it is the headline split, with the other test split beside it."""
    splits = run.questions()
    name = split or headline_split(splits)
    if name not in SCORED_SPLITS:
        raise InputError(f"there is no split {name!r}: the splits are {', '.join(SCORED_SPLITS)}")
    if not splits[name]:
        raise InputError(f"the {name} split of {run.location} has no questions; give a file of them")
    evaluation = _evaluate(model, run, name, splits[name], is_posts(name), typing)
    if not (split or typing):
        (other,) = BESIDE.keys() - {name}
        if splits[other]:
            evaluation.scores[BESIDE[other]] = score_split(model, other, splits[other], run.description().commonest)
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
            evaluation.scores["unseen"] = summarise(evaluation.outcomes.of(~is_seen))
    return evaluation


def _evaluate(
    model: Predictor, run: RunFolder, name: str, questions: Sequence[Question], as_posts: bool, typing: bool
) -> Evaluation:
    description = run.description()
    questions = unfinished(questions) if typing else questions
    commonest = description.commonest["posts" if as_posts else "questions"]
    found = outcomes(model, questions, as_posts, commonest)
    scores = summarise(found) | diagnose(model, description, questions, found.ranks, as_posts)
    if model.vocabulary.stored.terms:
        scores["by_answer"] = by_answer(model, questions, found)
        if "tags" in scores["by_answer"]:
            scores["by_answer"]["tags_as_shortlist"] = among_tags(model, questions, as_posts, commonest)
    return Evaluation(questions, as_posts, found, scores | {"split": name, "dev_metric": dev_metric(run.questions())})
