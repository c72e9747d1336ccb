"""Segments: the word pieces that a pretrained encoder reads for a blank, as `[CLS] head -- text [MASK] text [SEP]`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from casejax.data.clozes import Context
from casejax.data.vocabulary import LEAD
from casejax.pretrained.splitter import Splitter

MOST_PIECES = 64
"""The longest segment, with its [CLS] and [SEP]."""
_MOST_MASKS = 3
_FEWEST_WORDS_APART = 5
"""Blanks that share a segment must not hide each other's nearest words, which say most."""
_WIDEST_SPAN = 40
"""The most pieces that may follow a segment's first mask up to its last, so that both keep some text outside."""


class Segment(NamedTuple):
    ids: list[int]
    masks: list[int]
    """Their places in `ids`."""


class Segmenter:
    def __init__(self, splitter: Splitter, positions: int = MOST_PIECES) -> None:
        self.splitter, self.longest = splitter, min(positions, MOST_PIECES)

    def one_each(self, context: Context) -> list[Segment]:
        """A segment for each blank, as in prediction."""
        return [self._segment(*_sides(context, cloze)) for cloze in range(len(context.sides))]

    def multi_mask(self, context: Context, sentences: np.ndarray) -> Iterator[tuple[list[int], Segment]]:
        """Segments for training, each with the clozes that it masks. `sentences` has each cloze's sentence.

        Up to three blanks of a sentence are masked at once, which makes an epoch far shorter.
        """
        places = np.count_nonzero(context.sides[:, 0], axis=-1).tolist()
        for _, of_sentence in itertools.groupby(range(len(sentences)), sentences.__getitem__):
            waiting = list(of_sentence)
            while waiting:
                first = waiting[0]
                before, after = _sides(context, first)
                by_distance = {places[cloze] - places[first]: cloze for cloze in waiting[1:]}
                distances = self._distances_to_mask(after, list(by_distance))
                clozes = [first, *(by_distance[distance] for distance in distances)]
                waiting = [cloze for cloze in waiting if cloze not in clozes]
                yield clozes, self._segment(before, after, distances)

    def _distances_to_mask(self, after: list[str], distances: list[int]) -> list[int]:
        """Of the blanks that lie so many words after the first, those that may share its segment."""
        room = min(_WIDEST_SPAN, self.longest - 3 - self.longest // 4)
        chosen = [0]
        for distance in distances:
            # A mask is one piece, so the length of the word under it decides nothing.
            needed = len(self._pieces(after[chosen[-1] : distance - 1])) + 1
            if distance - chosen[-1] >= _FEWEST_WORDS_APART and needed <= room:
                chosen.append(distance)
                room -= needed
        return chosen[1:_MOST_MASKS]

    def _segment(self, before: list[str], after: list[str], distances: Sequence[int] = ()) -> Segment:
        """With a mask between the two sides, and in place of the words at `distances` after it."""
        splitter, middle, masks, done = self.splitter, [self.splitter.mask], [0], 0
        for distance in distances:
            middle += [*self._pieces(after[done : distance - 1]), splitter.mask]
            masks.append(len(middle) - 1)
            done = distance
        leading = 2 * (before[1:2] == [LEAD])
        # The head tag stays however far off it is. The sides share the rest, and one takes what the other leaves.
        lead = self._pieces(before[:leading])[: self.longest // 4]
        left, right = self._pieces(before[leading:]), self._pieces(after[done:])
        room = self.longest - 2 - len(lead) - len(middle)
        right = right[: max(room // 2, room - len(left))]
        start = [splitter.opening, *lead, *left[max(len(left) + len(right) - room, 0) :]]
        return Segment([*start, *middle, *right, splitter.closing], [len(start) + mask for mask in masks])

    def _pieces(self, words: list[str]) -> list[int]:
        return [piece for word in words for piece in self.splitter.pieces(word)]


def _sides(context: Context, cloze: int) -> tuple[list[str], list[str]]:
    """The words before and after a blank, in the order of the text."""
    before, after = ([context.spelling(word) for word in side if word] for side in context.sides[cloze].tolist())
    return before[::-1], after
