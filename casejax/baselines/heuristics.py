"""Readers with no weights: maximum frequency and word distance."""

import dataclasses
from collections.abc import Callable

import numpy as np

from casejax.baselines.search import Found, Search, SearchCollator
from casejax.data.clozes import LONGEST_SIDE, Context

CAP = 8
"""The most that one word of the question adds to a word distance."""
_UNFOUND = -5.0

type Heuristic = Callable[[Search, np.ndarray, Found], tuple[np.ndarray, np.ndarray]]
"""From a question's two sides and its documents to the candidates found and their scores, which are 0 or more."""


def _tie_breaks(search: Search, answers: np.ndarray) -> np.ndarray:
    """Below 1, so that they settle ties between whole numbers only, in favour of the commoner in the posts."""
    return 0.5 - 0.5 * np.argsort(np.argsort(-search.mentions[answers], kind="stable")) / max(len(answers), 1)


def most_frequent(search: Search, sides: np.ndarray, found: Found) -> tuple[np.ndarray, np.ndarray]:
    """MF-i."""
    answers = search.vocabulary.answer_of[found.words]
    answers, counts = np.unique(answers[answers >= 0], return_counts=True)
    return answers, np.log(counts + _tie_breaks(search, answers))


def most_frequent_elsewhere(search: Search, sides: np.ndarray, found: Found) -> tuple[np.ndarray, np.ndarray]:
    """MF-e: candidates that stand in the question are passed over."""
    answers, scores = most_frequent(search, sides, found)
    kept = (search.vocabulary.answer_words[answers, None] != sides[sides > 0]).all(1)
    return answers[kept], scores[kept]


def word_distances(search: Search, sides: np.ndarray, found: Found) -> tuple[np.ndarray, np.ndarray]:
    """Aligns the blank with each mention of a candidate, and keeps each candidate's lowest cost.

    Each content word of the question costs the distance from its aligned place to its nearest copy, at most `CAP`.
    """
    mentions = (search.vocabulary.answer_of[found.words] >= 0).nonzero()[0]
    side, step = search.is_content.take(sides, mode="clip").nonzero()
    # One sorted line holds every word's places, with gaps so that no match crosses to another document or word.
    gap = LONGEST_SIDE + CAP + 1
    places = np.arange(len(found.words)) + gap * found.ranks
    stride = places.max(initial=0) + gap
    line = np.sort(np.append(found.words * np.int64(stride) + places, [-(2**62), 2**62]))
    expected = (sides[side, step] * np.int64(stride) + (2 * side - 1) * (step + 1))[:, None] + places[mentions]
    following = line.searchsorted(expected)
    sums = np.minimum(np.minimum(line[following] - expected, expected - line[following - 1]), CAP).sum(0)
    order = sums.argsort(kind="stable")
    answers, firsts = np.unique(search.vocabulary.answer_of[found.words[mentions[order]]], return_index=True)
    return answers, sums[order[firsts]]


def nearest(search: Search, sides: np.ndarray, found: Found) -> tuple[np.ndarray, np.ndarray]:
    """WD."""
    answers, distances = word_distances(search, sides, found)
    return answers, (distances.max(initial=0) - distances + _tie_breaks(search, answers)) / CAP


@dataclasses.dataclass(eq=False, kw_only=True)
class HeuristicReader(SearchCollator):
    heuristic: Heuristic

    settings = frozenset({"documents"})

    def collate(self, context: Context, length: int) -> np.ndarray:
        """The logits. Candidates that were not found come last, in order of their frequency in the posts."""
        mentions = self.search.mentions + 1
        logits = np.tile((_UNFOUND + np.log(mentions / mentions.sum())).astype(np.float32), (len(context.sides), 1))
        for row, sides, found in zip(logits, context.sides, self.found(context), strict=True):
            answers, scores = self.heuristic(self.search, sides, found)
            row[answers] = scores
        return logits

    def is_served(self, search: Search, sides: np.ndarray, found: Found, answer: int) -> bool:
        if search.vocabulary.answer_words[answer] not in found.words:
            return False
        answers, scores = self.heuristic(search, sides, found)
        return bool(len(answers) and answers[scores.argmax()] == answer)
