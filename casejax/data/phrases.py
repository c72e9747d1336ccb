"""A sentence with a phrase is trained on twice: with "pale ale" as one token, and word by word.

Otherwise nothing would teach the answer to "a pale ___".
"""

from typing import NamedTuple

import numpy as np

from casejax.data.arrays import Csr
from casejax.data.clozes import LONGEST_SIDE
from casejax.data.vocabulary import UNKNOWN, Vocabulary


class Readings(NamedTuple):
    """Sentences. One that has a phrase is followed by its second reading, word by word."""

    tokens: np.ndarray
    lengths: np.ndarray
    originals: np.ndarray
    """Each sentence's place among those that were given."""
    may_be_blank: np.ndarray
    """By token. In a second reading, only the words of phrases may, so that no cloze is made twice."""


class PhraseSplitter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._words = len(vocabulary.words)
        parts = [[word] for word in range(self._words)]
        for phrase, tokens in vocabulary.stored.phrases.items():
            parts[vocabulary.numbers[phrase]] = [vocabulary.numbers.get(token, UNKNOWN) for token in tokens]
        self._sizes = np.array([*map(len, parts)])
        lengths = np.append(np.ones(self._words, int), self._sizes)
        self._spelt_out = Csr.of(lengths, np.array([*range(self._words), *(word for row in parts for word in row)]))
        """Row w is word w itself. As many rows again have each word's parts."""

    def readings(self, tokens: np.ndarray, lengths: np.ndarray) -> Readings:
        split_lengths = np.bincount(np.repeat(np.arange(len(lengths)), lengths), self._sizes[tokens], len(lengths))
        has_phrase = (split_lengths > lengths) & (split_lengths <= LONGEST_SIDE)
        if not has_phrase.any():
            return Readings(tokens, lengths, np.arange(len(lengths)), np.ones(len(tokens), bool))
        originals = np.repeat(np.arange(len(lengths)), 1 + has_phrase)
        cells, sentences = Csr.of(lengths, tokens).cells(originals)
        tokens, is_split = tokens[cells], (np.diff(originals, prepend=-1) == 0)[sentences]
        cells, token_places = self._spelt_out.cells(tokens + self._words * is_split)
        may_be_blank = (~is_split | (self._sizes[tokens] > 1))[token_places]
        new_lengths = np.bincount(sentences[token_places]).astype(lengths.dtype)
        return Readings(self._spelt_out.items[cells], new_lengths, originals, may_be_blank)
