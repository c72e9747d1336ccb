"""Clozes as arrays, and the way there from a question's text."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from casejax.data.arrays import padded
from casejax.data.vocabulary import LEAD, Vocabulary
from casejax.errors import InputError
from casejax.model.kinds import Kind
from casejax.sources.records import Question
from casejax.text.blank import BLANK, split_at_blank
from casejax.text.mentions import Lexicon
from casejax.text.tokens import check_name

LONGEST_SIDE = 64
"""The most tokens read on each side of a blank."""
MOST_TAGS = 100
FEWEST_TAG_SLOTS, MOST_TAG_SLOTS = 5, 12
"""Training keeps as many of a post's tags as any post has, within these bounds."""
_SLOTS_FOR_MANY_TAGS = 24, MOST_TAGS
_LONGEST_SIDE_CHARACTERS = 100 * LONGEST_SIDE
_OWN_LEAD = re.compile(rf"\s*((?:\S+ ){{1,8}}?){LEAD}(?!\S)")


class Clozes(NamedTuple):
    """Cloze i is `tokens[blanks[i]]`, with `before[i]` tokens of its sentence before it and `after[i]` after it."""

    tokens: np.ndarray
    blanks: np.ndarray
    before: np.ndarray
    after: np.ndarray
    tags: np.ndarray
    kinds: np.ndarray

    def answer_words(self, chosen: np.ndarray | slice) -> np.ndarray:
        """The words under the chosen blanks."""
        return self.tokens[self.blanks[chosen]]


@dataclasses.dataclass
class Context:
    """All that may be known of some clozes. The word under the blank is not here, so nothing can leak it."""

    sides: np.ndarray
    """[Q, 2, L]: the words before and after each blank, nearest first, then zeros. L is at least 4."""
    tags: np.ndarray
    kinds: np.ndarray
    vocabulary: Vocabulary
    unknown: Sequence[str] = ()
    keys: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """Those that `keys_of` has found so far."""

    def spelling(self, number: int) -> str:
        known = self.vocabulary.words
        return known[number] if number < len(known) else self.unknown[number - len(known)]


def context_of(
    clozes: Clozes, chosen: np.ndarray | slice, vocabulary: Vocabulary, unknown: Sequence[str] = ()
) -> Context:
    lengths = np.stack([clozes.before[chosen], clozes.after[chosen]], axis=1)[..., None]
    steps = np.arange(1, max(int(lengths.max(initial=0)), 4) + 1, dtype=np.int16)
    places = clozes.blanks[chosen][:, None, None] + np.array([-steps, steps])
    sides = clozes.tokens.take(places, mode="clip") * (steps <= lengths)
    return Context(sides, clozes.tags[chosen], clozes.kinds[chosen], vocabulary, unknown)


class TokenizedQuestion(NamedTuple):
    """A question as the encoder reads it."""

    before: list[str]
    after: list[str]
    tags: list[str]
    kind: Kind

    def without_lead(self) -> list[str]:
        """The tokens before the blank, less the `head --` that leads them."""
        return self.before[2:] if self.before[1:2] == [LEAD] else self.before

    def filled(self, answer: str) -> list[str]:
        return [*self.without_lead(), answer, *self.after]


def check_tags(tags: Sequence[str]) -> None:
    if len(tags) > MOST_TAGS:
        raise InputError(f"a question has {len(tags)} tags; the limit is {MOST_TAGS}")
    for tag in tags:
        check_name(tag, "a question's tags")


def tokenize_question(
    question: Question, lexicon: Lexicon, as_post: bool = False, window: int = LONGEST_SIDE
) -> TokenizedQuestion:
    """Tokens windowed around the blank. Unless it is read as a post, a question is led by its first tag."""
    check_tags(question.tags)
    left, right = split_at_blank(question.text)
    tags = list(dict.fromkeys(filter(None, map(lexicon.entity, question.tags))))
    lead = [] if as_post or not tags else [tags[0], LEAD]
    if lead and LEAD in left and (own := _OWN_LEAD.match(left)) and _same_name(own[1], question.tags[0]):
        left = left[own.end() :]
    before = lead + lexicon.tokens(left[-_LONGEST_SIDE_CHARACTERS:])[len(lead) - window :]
    after = lexicon.tokens(right[:_LONGEST_SIDE_CHARACTERS])[:window]
    return TokenizedQuestion(before, after, tags, Kind.POST if as_post else Kind.QUESTION if after else Kind.UNFINISHED)


def _same_name(written: str, tag: str) -> bool:
    """QUASAR-S breaks some heads, as in `jpa-2 .0`."""
    return [*filter(str.isalnum, written.lower())] == [*filter(str.isalnum, tag.lower())]


def to_clozes(
    tokenized: Iterable[TokenizedQuestion], vocabulary: Vocabulary, tag_slots: Sequence[int]
) -> tuple[Clozes, list[str]]:
    """One sentence for each question, and the unknown words. Tags get the first of `tag_slots` that holds them all."""
    tokens: list[str] = []
    names: list[str] = []
    sizes: list[int] = []
    for question in tokenized:
        tokens += question.before
        tokens.append(BLANK)
        tokens += question.after
        names += question.tags
        sizes += len(question.before), len(question.after), len(question.tags), question.kind
    text_length = len(tokens)
    numbers, unknown = vocabulary.number(tokens + names)
    left, right, tag_counts, kinds = np.array(sizes, np.int16).reshape(-1, 4).T
    most = tag_counts.max(initial=0)
    tags = padded(numbers[text_length:], tag_counts, next((slots for slots in tag_slots if slots >= most), most))
    blanks = np.cumsum(left + right + 1, dtype=np.int64) - right - 1
    return Clozes(numbers[:text_length], blanks, left, right, tags, kinds.astype(np.int32)), unknown


def clozes_of(
    questions: Iterable[Question], vocabulary: Vocabulary, as_posts: bool = False, window: int = 0
) -> tuple[Clozes, list[str]]:
    """Given a `window`, shapes are fixed. Otherwise questions with one tag each, the usual case, get one slot."""
    lexicon, stored = vocabulary.lexicon, vocabulary.stored
    as_posts = as_posts or not stored.has_questions
    tokenized = (tokenize_question(question, lexicon, as_posts, window or LONGEST_SIDE) for question in questions)
    tag_slots = [stored.tag_slots, *_SLOTS_FOR_MANY_TAGS]
    return to_clozes(tokenized, vocabulary, tag_slots if window else [1, *tag_slots])


def to_context(questions: Iterable[Question], vocabulary: Vocabulary, as_posts: bool = False) -> Context:
    clozes, unknown = clozes_of(questions, vocabulary, as_posts)
    return context_of(clozes, slice(None), vocabulary, unknown)
