"""Weights and tables, and the host's way from strings to a batch and on to answers."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import jax
import numpy as np

from casejax.data.clozes import LONGEST_SIDE, Context, clozes_of, context_of, to_context
from casejax.data.keys import keys_of
from casejax.data.tables import TableIndex
from casejax.errors import InputError
from casejax.inference.answers import (
    Answer,
    Answers,
    Explanation,
    Shortlist,
    Tags,
    to_question,
    to_questions,
    to_shortlist,
)
from casejax.inference.blanks import fill_surest_first
from casejax.inference.dispatch import Dispatcher, Wanted, log_probs_of
from casejax.model.batch import AnyArray, Batch
from casejax.model.layers import Dense
from casejax.model.params import LANGUAGE_MODEL, Params
from casejax.model.predict import Ranking, calibrated_terms
from casejax.model.sparse import Channel
from casejax.sources.records import Question
from casejax.systems.weights import Blueprint

MOST_QUESTIONS = 100_000
_LENGTHS = (16, 32, LONGEST_SIDE)


class Predictor:
    """The part of `casejax.Model` that needs no run folder. Given `channels`, it looks up only those."""

    def __init__(
        self, blueprint: Blueprint, index: TableIndex, params: Params, channels: Sequence[Channel] | None = None
    ) -> None:
        self.blueprint, self.index = blueprint, index
        self.vocabulary, self.answers = blueprint.vocabulary, blueprint.vocabulary.answers
        self.collators = blueprint.collators
        self.channels = blueprint.channels if channels is None else channels
        self.params, self.tables = jax.device_put(params), index.tables
        self._dispatcher = Dispatcher(len(self.answers), self.collators.values())

    def with_params(self, params: Params) -> Self:
        """A copy of the model with other weights, which must have the structure and shapes of `params`."""
        if jax.tree.map(np.shape, params) != jax.tree.map(np.shape, self.params):
            raise InputError(
                "these are not weights of this model: they must have the structure and shapes of its params"
            )
        model = copy.copy(self)
        model.params = jax.device_put(params)
        model._dispatcher = Dispatcher(len(self.answers), self.collators.values())
        return model

    @property
    def has_embeddings(self) -> bool:
        return isinstance(getattr(self.params, "output", None), Dense)

    @property
    def embeddings(self) -> jax.Array:
        """[answers, size]: each answer's output embedding, which is its column of W."""
        if not self.has_embeddings:
            raise InputError(f"this is a {self.blueprint.model.name} run, which has no output embeddings")
        return self.params.output.weight.T

    def fill(self, text: str, tags: Tags = None, top_k: int = 5, candidates: Iterable[str] | None = None) -> Answers:
        """The best answers for the one blank in `text`. Given `candidates`, probabilities are shared among those."""
        return self.answer_one(to_question(text, tags), top_k, self.shortlist(candidates))

    def fill_blanks(
        self, text: str, tags: Tags = None, top_k: int = 5, candidates: Iterable[str] | None = None
    ) -> list[Answers]:
        """One list of answers for each blank. Each is given the best answers of the blanks that are surer than it."""
        return self.answer_blanks(to_question(text, tags), top_k, self.shortlist(candidates))

    def fill_many(
        self,
        texts: Iterable[str],
        tags: Iterable[Tags] | None = None,
        top_k: int = 5,
        candidates: Iterable[str] | None = None,
    ) -> Iterator[Answers]:
        """`fill` for any number of texts, in order and in bounded memory. `tags` has one entry for each text."""
        return self.answer_all(to_questions(texts, tags), top_k, self.shortlist(candidates))

    def explain(self, text: str, tags: Tags = None, top_k: int = 5) -> Explanation:
        """The answers of the whole model, of its language model alone and of its counts alone; and their shares."""
        whole = self.fill(text, tags, top_k)
        batch = self._fixed_batch([to_question(text, tags)])
        parts = {name: np.asarray(part) for name, part in calibrated_terms(self.params, self.tables, batch).items()}
        winner = self.vocabulary.answer(whole[0].answer)
        leads = {name: float(part[0, winner] - part.mean()) for name, part in parts.items()}
        total = sum(leads.values()) or 1.0

        def alone(logits: np.ndarray) -> Answers:
            return self._best(logits[0], top_k) if np.ptp(logits) else Answers()

        language = parts.pop(LANGUAGE_MODEL)
        shares = {name: leads[name] / total for name in sorted(leads, key=lambda name: -leads[name])}
        return Explanation(whole, alone(language), alone(sum(parts.values(), 0 * language)), shares)

    def encode(self, texts: Iterable[str], tags: Iterable[Tags] | None = None, length: int | None = None) -> Batch:
        """A batch for `casejax.predict`. `tags` has one entry for each text.

        `length` is the number of tokens on each side of the blank: 16, 32 or 64 as the texts need, unless it is given.
        """
        questions = list(itertools.islice(to_questions(texts, tags), MOST_QUESTIONS + 1))
        if len(questions) > MOST_QUESTIONS:
            raise InputError(f"encode takes at most {MOST_QUESTIONS:,} questions in a call; fill_many takes any number")
        if length is not None and (not isinstance(length, int | np.integer) or length < 4):
            raise InputError(f"length is {length!r}: it must be a whole number, 4 or more")
        clozes, unknown = clozes_of(questions, self.vocabulary, window=min(length or LONGEST_SIDE, LONGEST_SIDE))
        context = context_of(clozes, slice(None), self.vocabulary, unknown)
        if length:  # a collator may fit its arrays to the texts only when the context is narrower than `length`
            context.sides = np.pad(context.sides, ((0, 0), (0, 0), (0, length - context.sides.shape[-1])))
        return self.collate(context, length)

    def context_of(self, questions: Sequence[Question], as_posts: bool = False) -> Context:
        """`as_posts` says that the questions come from posts, which no head tag leads."""
        return to_context(questions, self.vocabulary, as_posts)

    def batch_of(self, questions: Sequence[Question], as_posts: bool = False, length: int | None = None) -> Batch:
        return self.collate(self.context_of(questions, as_posts), length)

    def _fixed_batch(self, questions: Sequence[Question], as_posts: bool = False) -> Batch:
        """One shape for any text and any usual number of tags. A pretrained encoder has up to seven, by length."""
        clozes, unknown = clozes_of(questions, self.vocabulary, as_posts, window=LONGEST_SIDE)
        return self.collate(context_of(clozes, slice(None), self.vocabulary, unknown), LONGEST_SIDE)

    def collate(self, context: Context, length: int | None = None) -> Batch:
        length = length or next(bucket for bucket in _LENGTHS if bucket >= context.sides.shape[-1])
        keys = {channel.keys: keys_of(context, channel.keys) for channel in self.channels}
        inputs = {name: collator.collate(context, length) for name, collator in self.collators.items()}
        return Batch(inputs, self.index.lookups(self.channels, keys), context.kinds)

    def log_probs(self, questions: Sequence[Question], as_posts: bool = False) -> np.ndarray:
        """For one of `chunks`. It is filled up, so that one compiled program serves."""
        full = [*questions, *[questions[-1]] * (self._dispatcher.scoring_size - len(questions))]
        return log_probs_of(self.params, self.tables, self._fixed_batch(full, as_posts))[: len(questions)]

    def chunks(self, questions: Iterable[Question], size: int = 0) -> Iterator[Sequence[Question]]:
        """`size` at a time; by default, as many as `log_probs` takes."""
        return itertools.batched(questions, size or self._dispatcher.scoring_size, strict=False)

    @property
    def chunk_size(self) -> int:
        """How many questions `answer_all` sends to the devices at a time."""
        return self._dispatcher.chunk_size

    def right_answers(self, questions: Sequence[Question]) -> np.ndarray:
        return np.array([self.vocabulary.answer(question.answer) for question in questions], np.int32)

    def shortlist(self, candidates: Iterable[str] | None) -> Shortlist | None:
        return None if candidates is None else to_shortlist(candidates, self.vocabulary)

    def answer_one(self, question: Question, top_k: int, shortlist: Shortlist | None = None) -> Answers:
        check_top_k(top_k)
        log_probs = log_probs_of(self.params, self.tables, self._fixed_batch([question]))[0]
        answers = self._best(log_probs, top_k, shortlist.places if shortlist else None)
        answers.unknown_tags = [tag for tag in question.tags if not self.vocabulary.knows(tag)]
        answers.unknown_candidates = shortlist.unknown if shortlist else ()
        return answers

    def answer_blanks(self, question: Question, top_k: int, shortlist: Shortlist | None = None) -> list[Answers]:
        def fill(text: str) -> Answers:
            return self.answer_one(question._replace(text=text), top_k, shortlist)

        return fill_surest_first(question.text, fill)

    def answer_all(
        self, questions: Iterable[Question], top_k: int, shortlist: Shortlist | None = None
    ) -> Iterator[Answers]:
        check_top_k(top_k)
        for chunk, ranking in self.rankings(questions, top_k, among=shortlist.places if shortlist else None):
            named = iter(self.named(ranking.answers.ravel(), ranking.probabilities.ravel()))
            by_question = map(Answers, zip(*[named] * ranking.answers.shape[1], strict=True))
            unknown = {tag for tag in {tag for each in chunk for tag in each.tags} if not self.vocabulary.knows(tag)}
            for question, answers in zip(chunk, by_question, strict=True):
                if unknown and not unknown.isdisjoint(question.tags):
                    answers.unknown_tags = [tag for tag in question.tags if tag in unknown]
                if shortlist:
                    answers.unknown_candidates = shortlist.unknown
                yield answers

    def rankings(
        self,
        questions: Iterable[Question],
        top_k: int,
        scored: bool = False,
        as_posts: bool = False,
        among: np.ndarray | None = None,
    ) -> Iterator[tuple[Sequence[Question], Ranking]]:
        """The questions in order, a chunk at a time. If `scored`, the rankings place each question's own answer.

        `among` has the places of the only answers to rank.
        """
        wanted = Wanted(top_k)
        if among is not None:
            wanted = Wanted(min(top_k, len(among)), shortlist=np.isin(np.arange(len(self.answers)), among))

        def start(chunk: Sequence[Question]) -> tuple[Sequence[Question], Callable[[], Ranking]]:
            clozes, unknown = clozes_of(chunk, self.vocabulary, as_posts, window=LONGEST_SIDE if scored else 0)

            def encode(chosen: np.ndarray) -> Batch:
                return self.collate(context_of(clozes, chosen, self.vocabulary, unknown), LONGEST_SIDE)

            slowest = min(self.collators.values(), key=lambda collator: collator.batch_size, default=None)
            lengths = slowest.lengths(clozes, unknown) if slowest else clozes.before
            right = self.right_answers(chunk) if scored else None
            return chunk, self._dispatcher.start(
                self.params, self.tables, encode, lengths, wanted._replace(right=right)
            )

        # Looking one ahead lets the host encode a chunk while the devices work on the one before.
        started = map(start, self.chunks(questions, self.chunk_size))
        for (chunk, wait), _ in itertools.pairwise(itertools.chain(started, [None])):  # type: ignore[misc]
            yield chunk, wait()

    def named(self, places: AnyArray, probabilities: AnyArray) -> Answers:
        return Answers(map(Answer, map(self.answers.__getitem__, places.tolist()), probabilities.tolist(), strict=True))

    def _best(self, logits: np.ndarray, top_k: int, among: np.ndarray | None = None) -> Answers:
        """On the host, so that a new `top_k` or shortlist compiles nothing. Of equals, the earlier answer wins."""
        logits = logits if among is None else logits[among]
        cut = max(len(logits) - top_k, 0)
        (best,) = (~(logits < np.partition(logits, cut)[cut])).nonzero()
        best = best[np.argsort(-logits[best], kind="stable")[:top_k]]
        odds = np.exp(logits - logits[best[0]])
        return self.named(best if among is None else np.take(among, best), odds[best] / odds.sum())


def check_top_k(top_k: int) -> None:
    if not isinstance(top_k, int | np.integer) or top_k < 1:
        raise InputError(f"top_k is {top_k!r}: it must be a whole number, 1 or more")
