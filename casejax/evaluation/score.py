"""Scoring a trained system. Hosts that train together share the questions, so all must call."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from casejax.evaluation.metrics import Outcomes, reciprocal_ranks, summarise
from casejax.evaluation.splits import Splits, groups_of, headline_split, is_posts
from casejax.inference.dispatch import concatenate_trees
from casejax.inference.predictor import Predictor
from casejax.model.predict import Ranking
from casejax.sources.records import Question
from casejax.training.mesh import across_hosts

_ENOUGH_FOR_ACCURACY = 1000


def outcomes(
    model: Predictor,
    questions: Sequence[Question],
    as_posts: bool = False,
    commonest: str = "",
    among: np.ndarray | None = None,
) -> Outcomes:
    """`commonest` is the commonest answer in training, and `among` has the places of a shortlist."""

    def ranked(share: Sequence[Question]) -> Ranking:
        rankings = model.rankings(share, 5, scored=True, as_posts=as_posts, among=among)
        return concatenate_trees(ranking for _, ranking in rankings)

    answers, probabilities, ranks = across_hosts(ranked, questions)
    entity = model.vocabulary.lexicon.entity
    right = np.array([entity(question.answer) for question in questions], object)
    heads = np.array([entity(question.tags[0]) if question.tags else None for question in questions], object)
    groups = np.array(groups_of(questions, as_posts), object)
    return Outcomes(ranks, answers, np.nan_to_num(probabilities), groups, right == heads, right == entity(commonest))


def by_answer(model: Predictor, questions: Sequence[Question], found: Outcomes) -> dict[str, Any]:
    """The scores of the questions whose answer is a tag, and of the others."""
    has_tag = np.isin(model.right_answers(questions), _tags(model))
    parts = {"tags": has_tag, "terms": ~has_tag}
    return {name: summarise(found.of(chosen)) for name, chosen in parts.items() if chosen.any()}


def among_tags(model: Predictor, questions: Sequence[Question], as_posts: bool, commonest: str) -> dict[str, Any]:
    """The scores of the questions whose answer is a tag, with the tags as a shortlist."""
    with_tag = list(itertools.compress(questions, np.isin(model.right_answers(questions), _tags(model))))
    return summarise(outcomes(model, with_tag, as_posts, commonest, among=_tags(model)))


def _tags(model: Predictor) -> np.ndarray:
    return np.setdiff1d(np.arange(len(model.answers)), model.vocabulary.stored.terms)


def score_split(
    model: Predictor, name: str, questions: Sequence[Question], commonest: Mapping[str, str]
) -> dict[str, Any]:
    found = outcomes(model, questions, is_posts(name), commonest["posts" if is_posts(name) else "questions"])
    has_terms = model.vocabulary.stored.terms
    return summarise(found) | ({"by_answer": by_answer(model, questions, found)} if has_terms else {})


def score_splits(model: Predictor, splits: Splits, commonest: Mapping[str, str]) -> dict[str, Any]:
    """The scores of each split that has any clozes, and the name of the headline split."""
    scores = {name: score_split(model, name, questions, commonest) for name, questions in splits.items() if questions}
    headline = headline_split(splits)
    return scores | {"headline": headline if headline in scores else None}


def dev_metric(splits: Splits) -> str:
    """What training maximises: "accuracy" on dev, or with few questions, "MRR" on those and on dev's posts."""
    return "accuracy" if len(splits["dev"]) >= _ENOUGH_FOR_ACCURACY else "MRR"


def dev_score(model: Predictor, splits: Splits) -> float | None:
    if dev_metric(splits) == "accuracy":
        return float((outcomes(model, splits["dev"]).ranks == 1).mean())
    ranks = [outcomes(model, splits[name], is_posts(name)).ranks for name in ("dev", "dev-posts") if splits[name]]
    return float(reciprocal_ranks(np.concatenate(ranks)).mean()) if ranks else None
