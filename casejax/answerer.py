"""What every trained system can do: fill blanks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import msgspec
import numpy as np

from casejax.corpus.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.model.ranking import Ranking, rank
from casejax.sources.records import Question

Tags = str | Iterable[str] | None
_CELLS_AT_ONCE = 2**22


class Answer(msgspec.Struct, frozen=True, gc=False):
    """Unpacks as a pair. It is no named tuple, since making millions of those would cost as much as the model."""

    answer: str
    probability: float

    def __iter__(self) -> Iterator[Any]:
        return iter((self.answer, self.probability))


class Answers(list[Answer]):
    """Answers, best first."""

    unknown_tags: Sequence[str] = ()
    """The question's tags that the model has never seen. It still uses their spelling."""


def to_question(text: str, tags: Tags) -> Question:
    tags = () if tags is None else (tags,) if isinstance(tags, str) else tuple(tags)
    for item in text, *tags:
        if not isinstance(item, str):
            raise InputError(f"a question and its tags must be strings, not {item!r:.60}")
    return Question(text, tags)


class Answerer:
    """A subclass gives `log_probs`, and may speed up `rankings`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.answers = vocabulary.answers

    def log_probs(self, questions: Sequence[Question], as_posts: bool = False) -> np.ndarray:
        """[questions, answers]. `as_posts` says that they come from posts, which no head tag leads."""
        raise NotImplementedError

    def chunks(self, questions: Iterable[Question], size: int = 0) -> Iterator[list[Question]]:
        """Lists of `size`; by default, of as many as `log_probs` can take in little memory."""
        stream, size = iter(questions), size or min(max(_CELLS_AT_ONCE // len(self.answers), 1), 512)
        return iter(lambda: list(itertools.islice(stream, size)), [])

    def right_answers(self, questions: Sequence[Question]) -> np.ndarray:
        return np.array([self.vocabulary.answer(question.answer) for question in questions], np.int32)

    def rankings(
        self, questions: Iterable[Question], top_k: int, scored: bool = False, as_posts: bool = False
    ) -> Iterator[tuple[list[Question], Ranking]]:
        """The questions in order, a chunk at a time. If `scored`, the rankings place each question's own answer."""
        for chunk in self.chunks(questions):
            right = self.right_answers(chunk) if scored else None
            yield chunk, jax.device_get(_rank(self.log_probs(chunk, as_posts), top_k, right))

    def fill(self, text: str, tags: Tags = None, top_k: int = 5, candidates: Iterable[str] | None = None) -> Answers:
        """The best answers for the one blank in `text`. Given `candidates`, probabilities are shared among those."""
        question = to_question(text, tags)
        if candidates is None:
            ((_, answers),) = self.answer_all([question], top_k)
        else:
            answers = self._shortlist(question, [candidates] if isinstance(candidates, str) else candidates, top_k)
        answers.unknown_tags = [tag for tag in question.tags if not self.vocabulary.knows(tag)]
        return answers

    def fill_many(self, texts: Iterable[str], tags: Iterable[Tags] | None = None, top_k: int = 5) -> Iterator[Answers]:
        """`fill` for any number of texts, in order and in bounded memory. `tags` has one entry for each text."""
        return (answers for _, answers in self.answer_all(to_questions(texts, tags), top_k))

    def answer_all(self, questions: Iterable[Question], top_k: int = 5) -> Iterator[tuple[Question, Answers]]:
        _check_top_k(top_k)
        for chunk, ranking in self.rankings(questions, top_k):
            names = map(self.answers.__getitem__, ranking.answers.ravel().tolist())
            answers = map(Answer, names, ranking.probabilities.ravel().tolist())
            yield from zip(chunk, map(Answers, zip(*[answers] * ranking.answers.shape[1], strict=True)), strict=True)

    def _shortlist(self, question: Question, names: Iterable[str], top_k: int) -> Answers:
        _check_top_k(top_k)
        places = {name: self.vocabulary.answer(name) for name in names}
        if strangers := [name for name, place in places.items() if place < 0]:
            raise InputError(f"these candidates are not among the model's answers: {', '.join(map(repr, strangers))}")
        if not places:
            raise InputError("candidates is empty: name at least one, or leave it out")
        chosen = sorted(set(places.values()))
        ranking = jax.device_get(_rank(self.log_probs([question])[:, chosen], top_k))
        return self.named(np.take(chosen, ranking.answers[0]), ranking.probabilities[0])

    def named(self, places: np.ndarray, probabilities: np.ndarray) -> Answers:
        return Answers(Answer(self.answers[place], float(p)) for place, p in zip(places, probabilities, strict=True))


def to_questions(texts: Iterable[str], tags: Iterable[Tags] | None) -> Iterator[Question]:
    """One string as `tags` is every text's tag."""
    if isinstance(texts, str):
        raise InputError("give a list of texts, not one string")
    if tags is None or isinstance(tags, str):
        yield from map(to_question, texts, itertools.repeat(tags))
        return
    for text, own in itertools.zip_longest(texts, tags, fillvalue=...):
        if text is ... or own is ...:
            raise InputError("tags must have one entry for each text, such as [['django'], ['python', 'orm']]")
        yield to_question(text, own)


def _check_top_k(top_k: int) -> None:
    if top_k < 1:
        raise InputError(f"top_k is {top_k}: it must be 1 or more")


_rank = jax.jit(rank, static_argnums=1)
