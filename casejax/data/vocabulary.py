"""Words, entities and answers, and their numbers."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from casejax.support.files import write_json
from casejax.text.blank import BLANK
from casejax.text.first_rules import FIRST_FUNCTION_WORDS
from casejax.text.language import FUNCTION_WORDS
from casejax.text.mentions import Lexicon
from casejax.text.tokens import FIRST_RULES, NEWEST_RULES

LEAD = "--"
"""Stands between a question's head tag and its text."""
SPECIAL = ("", "<unknown>", BLANK, LEAD)
UNKNOWN = 1
RELATED = 4


class Stored(msgspec.Struct):
    words: list[str]
    """The special words, the others that have a vector, the rest, and each update's. Within each, commonest first."""
    vectors: int
    rarity: list[int]
    """Each word's rank by frequency."""
    entities: list[int]
    content_words: list[int]
    answers: list[str]
    """As the user spelt them."""
    answer_words: list[int]
    spellings: dict[str, str]
    has_questions: bool
    """Whether training had questions as a kind of their own. If not, a user's text is read as a post is."""
    tag_slots: int
    related: list[int] = []
    """For each word in turn, the `RELATED` answers that the outside tables count most often with it."""
    rules: Annotated[int, msgspec.Meta(ge=FIRST_RULES, le=NEWEST_RULES)] = FIRST_RULES
    """The version of the rules for tokens and mentions that made the words."""
    language: str = "en"
    everyday_words: list[str] = []
    """The language's, commonest first."""
    terms: list[int] = []
    """The places in `answers` of the corpus's own terms. The others are tags, or were asked for."""
    phrases: dict[str, list[str]] = {}
    """The tokens that make up each term of several words."""
    corpus_size: int = 0
    """The tokens that were trained on. Zero if that is not known, as in format 1."""


class Vocabulary:
    """A word's number is its place in `words`. Arrays by word have one more place, last, for any unknown word."""

    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        self.words, self.answers = stored.words, stored.answers
        self.numbers = dict(zip(stored.words, itertools.count()))
        self.lexicon = Lexicon(stored.spellings, stored.rules, stored.everyday_words)
        self.function_words = frozenset(stored.everyday_words[:FUNCTION_WORDS]) or FIRST_FUNCTION_WORDS
        self.answer_words = np.array(stored.answer_words, np.int32)
        self.answer_of = np.full(len(self.words) + 1, -1, np.int32)
        self.answer_of[self.answer_words] = np.arange(len(self.answers))
        self.by_rarity = np.argsort(stored.rarity).astype(np.int32)
        # Rarity, or zero for a word outside the class: sorting these finds a sentence's rarest words of that class.
        self.answer_rarity, self.entity_rarity, self.content_rarity = (
            np.append(stored.rarity, 0).astype(np.int32) * (np.bincount(words, minlength=len(self.words) + 1) > 0)
            for words in (self.answer_words, np.array(stored.entities, int), np.array(stored.content_words, int))
        )
        self._is_entity = self.entity_rarity > 0
        self.entity_rarity[[self.numbers.get(word, 0) for word in self.function_words]] = 0

    def knows(self, tag: str) -> bool:
        return bool(self._is_entity[self.numbers.get(self.lexicon.entity(tag), -1)])

    @functools.cached_property
    def telling_rarity(self) -> np.ndarray:
        return np.maximum(self.entity_rarity, self.content_rarity)

    @functools.cached_property
    def initials(self) -> np.ndarray:
        return np.array([ord(word[:1] or "\0") for word in self.words] + [0], np.int64)

    @functools.cached_property
    def related(self) -> np.ndarray:
        return np.array(self.stored.related + [0] * RELATED, np.int32).reshape(-1, RELATED)

    def number(self, tokens: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """The tokens' numbers, and the unknown tokens, which are numbered on from the known ones."""
        numbers = np.fromiter(map(self.numbers.get, tokens, itertools.repeat(-1)), np.int32, len(tokens))
        unknown: dict[str, int] = {}
        for place in (numbers < 0).nonzero()[0].tolist():
            numbers[place] = len(self.words) + unknown.setdefault(tokens[place], len(unknown))
        return numbers, list(unknown)

    def vector_rows(self, numbers: np.ndarray) -> np.ndarray:
        """Each word's row in the table of word vectors."""
        return np.where(numbers < self.stored.vectors, numbers, np.int32(UNKNOWN))

    @functools.cached_property
    def _answer_places(self) -> dict[str, int]:
        return {answer: place for place, answer in enumerate(self.answers)}

    def answer(self, name: str) -> int:
        """The place in `answers` of the answer that `name` spells, or -1."""
        if name in self._answer_places:
            return self._answer_places[name]
        return int(self.answer_of[self.numbers.get(self.lexicon.entity(name), -1)])

    def save(self, path: Path) -> None:
        write_json(path, self.stored, indent=-1)

    @classmethod
    def load(cls, path: Path) -> Vocabulary:
        return cls(msgspec.json.decode(path.read_bytes(), type=Stored))
