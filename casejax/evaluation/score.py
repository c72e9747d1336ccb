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


def tags_and_terms(model: Predictor, questions: Sequence[Question], found: Outcomes, as_posts: bool) -> dict[str, Any]:
    """The scores of the questions whose answer is a tag, also with the tags as a shortlist; and those of the others."""
    is_tag = np.ones(len(model.answers), bool)
    is_tag[model.vocabulary.stored.terms] = False
    has_tag = np.append(is_tag, False)[model.right_answers(questions)]
    scores = {}
    if has_tag.any():
        with_tag = list(itertools.compress(questions, has_tag))
        shortlisted = outcomes(model, with_tag, as_posts, among=is_tag.nonzero()[0])
        scores["tags"] = summarise(found.of(has_tag))
        scores["tags_as_shortlist"] = summarise(shortlisted._replace(is_commonest=found.is_commonest[has_tag]))
    if not has_tag.all():
        scores["terms"] = summarise(found.of(~has_tag))
    return scores


def score_splits(model: Predictor, splits: Splits, commonest: Mapping[str, str]) -> dict[str, Any]:
    """The scores of each split that has any clozes, and the name of the headline split."""
    scores: dict[str, Any] = {}
    for name, questions in splits.items():
        if questions:
            source = "posts" if is_posts(name) else "questions"
            scores[name] = summarise(outcomes(model, questions, is_posts(name), commonest[source]))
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
