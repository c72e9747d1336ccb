"""Keeps scored sentences, and their copies, out of the training posts.

`build._divide` does so for the training questions, and `sample.never_scored` for the text that terms are found in.
`splits.split_questions` decides which definitions are trained on.

Dev and test questions always stay, and their copies leave training. Held-out posts are only a sample, so there it is
the copy that stays in training, and the held-out sentence that goes unscored.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from casejax.data.clozes import MOST_TAG_SLOTS, TokenizedQuestion, tokenize_question
from casejax.data.copies import HashedSentences, find_copies
from casejax.data.sentences import Sentences, load_sentences, split_sentences
from casejax.data.splits import blank_at, split_of
from casejax.sources.records import SPLITS, Question
from casejax.text.mentions import Lexicon

LARGEST_SHARE = 0.1
"""Of the threads, for dev; test has as many."""


def sentence_of(question: Question, lexicon: Lexicon) -> list[str]:
    """The tokens of the sentence that holds the blank, with the answer filled in."""
    tokenized = tokenize_question(question, lexicon)
    place = len(tokenized.without_lead())
    for sentence in split_sentences(tokenized.filled(lexicon.entity(question.answer))):
        if place < len(sentence):
            break
        place -= len(sentence)
    return sentence


def texts_with_copies(sentences: HashedSentences, texts: Sequence[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Which of `sentences` have a copy in the texts, and which texts hold one."""
    by_text = [list(split_sentences(tokens)) for tokens in texts]
    copied, copies = find_copies(sentences, HashedSentences.of([sentence for each in by_text for sentence in each]))
    owners = np.repeat(np.arange(len(texts)), np.array([len(each) for each in by_text], np.int64))
    return copied, np.bincount(owners[copies], minlength=len(texts)) > 0


class ScoredQuestions:
    """The sentences of questions, to be looked for in other text."""

    def __init__(self, questions: Sequence[Question], lexicon: Lexicon) -> None:
        sentences = [sentence_of(question, lexicon) for question in questions]
        # With no blank to part them, an answer and its neighbour may be one mention, as "sql" and "server" are.
        rejoined = [lexicon.tokens(" ".join(sentence)) for sentence in sentences]
        self.sentences = HashedSentences.of(sentences + rejoined)

    def copies_in(self, text: HashedSentences) -> tuple[np.ndarray, np.ndarray]:
        """Which questions have a copy in `text`, and which of its sentences are copies."""
        copied, copies = find_copies(self.sentences, text)
        return _in_either_form(copied), copies

    def copies_among(self, texts: Sequence[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        """As `copies_in`, for texts of any number of sentences each."""
        copied, has_copy = texts_with_copies(self.sentences, texts)
        return _in_either_form(copied), has_copy

    def trained_on(self, fingerprints: np.ndarray) -> np.ndarray:
        """Which questions a run has seen, given the sorted fingerprints of its training sentences and posts."""
        return _in_either_form(self.sentences.hold_any(fingerprints))


def _in_either_form(found: np.ndarray) -> np.ndarray:
    as_asked, rejoined = np.split(found, 2)
    return as_asked | rejoined


class TrainingQuestion(NamedTuple):
    tokenized: TokenizedQuestion
    answer: str
    """As a token."""

    def text(self) -> list[str]:
        return self.tokenized.filled(self.answer)


class HeldOutSentence(NamedTuple):
    """A sentence of a held-out post, and the clozes that are made of it."""

    split: str
    tokens: list[str]
    clozes: list[Question]


def held_out_sentences(path: Path, share: float, answers: dict[str, str]) -> Iterator[HeldOutSentence]:
    """Those of a spooled part that mention an answer. `share` of the threads go to dev, and as many to test."""
    words, part = load_sentences(path)
    splits = split_of(part.thread_hashes, share)
    ends, tag_ends = np.cumsum(part.lengths, dtype=np.int64), np.cumsum(part.tag_counts)
    for sentence in splits[part.posts].nonzero()[0]:
        post = part.posts[sentence]
        tokens = [words[token] for token in part.tokens[ends[sentence] - part.lengths[sentence] : ends[sentence]]]
        tag_numbers = part.tags[tag_ends[post] - part.tag_counts[post] : tag_ends[post]]
        tags = tuple(words[tag] for tag in tag_numbers[:MOST_TAG_SLOTS])
        thread = f"thread-{part.thread_hashes[post]:.12f}"
        clozes = [
            Question(blank_at(tokens, place), tags, answers[token], thread)
            for place, token in enumerate(tokens)
            if token in answers
        ]
        if clozes:
            yield HeldOutSentence(SPLITS[splits[post]], tokens, clozes)


class Selection(NamedTuple):
    """What `Holdout.select` found in one part of the corpus."""

    is_training: np.ndarray
    """By sentence."""
    fingerprints: np.ndarray
    """Of the training sentences, and of their posts."""
    word_counts: dict[str, int]
    """Of the training sentences alone."""
    removed_sentences: int
    copied_questions: np.ndarray
    copied_held_out: np.ndarray


@dataclasses.dataclass(frozen=True)
class Holdout:
    """All that is scored."""

    questions: ScoredQuestions
    held_out: HashedSentences
    share: float

    def select(self, path: Path) -> Selection:
        """Chooses the training sentences of a spooled part."""
        words, part = load_sentences(path)
        in_training_thread = split_of(part.thread_hashes, self.share)[part.posts] == 0
        text = HashedSentences(words, *part.only(in_training_thread))
        copied_questions, copies = self.questions.copies_in(text)
        is_training = in_training_thread.copy()
        is_training[in_training_thread] = ~copies
        training_posts = np.unique(part.posts[is_training])
        return Selection(
            is_training,
            fingerprints=np.append(text.fingerprints[~copies], part.post_fingerprints[training_posts]),
            word_counts=word_counts_of(words, part, is_training),
            removed_sentences=int(copies.sum()),
            copied_questions=copied_questions,
            copied_held_out=find_copies(self.held_out, text)[0],
        )


def word_counts_of(words: list[str], part: Sentences, chosen: np.ndarray) -> dict[str, int]:
    counts = np.bincount(part.only(chosen)[0], minlength=len(words))
    return {word: count for word, count in zip(words, counts.tolist(), strict=True) if count}
