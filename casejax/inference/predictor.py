"""The public `Model`: weights, tables, and the host's way from strings to a batch and on to answers."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import jax
import numpy as np

from casejax.data.clozes import WINDOW, Context, clozes_of, context_of, to_context
from casejax.data.feeds import Feed
from casejax.data.keys import keys_of
from casejax.data.shelves import Shelves
from casejax.data.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.inference.answers import Answer, Answers, Explanation, Tags, to_question, to_questions
from casejax.inference.dispatch import Dispatcher, power_of_two, rank_batch
from casejax.model.batch import AnyArray, Batch
from casejax.model.fusion import LANGUAGE_MODEL, Params, contributions, predict
from casejax.model.ranking import Ranking, rank
from casejax.sources.records import Question

MOST_QUESTIONS = 100_000
_LENGTHS = (16, 32, WINDOW)


class Model:
    """A trained cloze model, as `casejax.load` returns it."""

    def __init__(self, vocabulary: Vocabulary, feeds: Mapping[str, Feed], shelves: Shelves, params: Params) -> None:
        self.vocabulary, self.answers = vocabulary, vocabulary.answers
        self.feeds, self.shelves = feeds, shelves
        self.params, self.tables = jax.device_put(params), shelves.tables
        self._dispatcher = Dispatcher(len(self.answers), feeds.values())

    def fill(self, text: str, tags: Tags = None, top_k: int = 5, candidates: Iterable[str] | None = None) -> Answers:
        """The best answers for the one blank in `text`. Given `candidates`, probabilities are shared among those."""
        _check_top_k(top_k)
        question = to_question(text, tags)
        if candidates is None:
            ranking = rank_batch(self.params, self.tables, self.batch_of([question]), top_k)
            answers = self.named(np.asarray(ranking.answers)[0], np.asarray(ranking.probabilities)[0])
        else:
            chosen = self._places([candidates] if isinstance(candidates, str) else candidates)
            answers = self._best(self.log_probs([question]), top_k, chosen)
        answers.unknown_tags = [tag for tag in question.tags if not self.vocabulary.knows(tag)]
        return answers

    def fill_many(self, texts: Iterable[str], tags: Iterable[Tags] | None = None, top_k: int = 5) -> Iterator[Answers]:
        """`fill` for any number of texts, in order and in bounded memory. `tags` has one entry for each text."""
        return (answers for _, answers in self.answer_all(to_questions(texts, tags), top_k))

    def explain(self, text: str, tags: Tags = None, top_k: int = 5) -> Explanation:
        """The answers of the whole model, of its language model alone and of its counts alone, and who chose."""
        whole = self.fill(text, tags, top_k)
        batch = self.batch_of([to_question(text, tags)])
        parts = {name: np.asarray(part) for name, part in contributions(self.params, self.tables, batch).items()}
        winner = self.vocabulary.answer(whole[0].answer)
        leads = {name: float(part[0, winner] - part.mean()) for name, part in parts.items()}
        total = sum(leads.values()) or 1.0

        def alone(logits: np.ndarray) -> Answers:
            return self._best(logits, top_k, range(logits.shape[1])) if np.ptp(logits) else Answers()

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
        if length is not None and length < 4:
            raise InputError(f"length is {length}: it must be 4 or more")
        clozes, unknown = clozes_of(questions, self.vocabulary, window=min(length or WINDOW, WINDOW))
        context = context_of(clozes, slice(None), self.vocabulary, unknown)
        if length:  # a feed may fit its arrays to the texts only when the context is narrower than `length`
            context.sides = np.pad(context.sides, ((0, 0), (0, 0), (0, length - context.sides.shape[-1])))
        return self._batch(context, length)

    def context_of(self, questions: Sequence[Question], as_posts: bool = False) -> Context:
        """`as_posts` says that the questions come from posts, which no head tag leads."""
        return to_context(questions, self.vocabulary, as_posts)

    def batch_of(self, questions: Sequence[Question], as_posts: bool = False, length: int | None = None) -> Batch:
        return self._batch(self.context_of(questions, as_posts), length)

    def _batch(self, context: Context, length: int | None = None) -> Batch:
        length = length or next(bucket for bucket in _LENGTHS if bucket >= context.sides.shape[-1])
        channels = self.tables.channels
        return Batch(
            texts={name: feed.ask(context, length) for name, feed in self.feeds.items()},
            rows=self.shelves.rows(channels, [keys_of(context, channel.keys) for channel in channels]),
            kinds=context.kinds,
        )

    def log_probs(self, questions: Sequence[Question], as_posts: bool = False) -> np.ndarray:
        full = [*questions, *[questions[-1]] * (power_of_two(len(questions)) - len(questions))]
        return np.asarray(predict(self.params, self.tables, self.batch_of(full, as_posts, WINDOW)))[: len(questions)]

    def chunks(self, questions: Iterable[Question], size: int = 0) -> Iterator[list[Question]]:
        """Lists of `size`; by default, of as many as `log_probs` can take in little memory."""
        stream, size = iter(questions), size or min(self._dispatcher.batch_size, 512)
        return iter(lambda: list(itertools.islice(stream, size)), [])

    def right_answers(self, questions: Sequence[Question]) -> np.ndarray:
        return np.array([self.vocabulary.answer(question.answer) for question in questions], np.int32)

    def answer_all(self, questions: Iterable[Question], top_k: int = 5) -> Iterator[tuple[Question, Answers]]:
        _check_top_k(top_k)
        for chunk, ranking in self.rankings(questions, top_k):
            answers = iter(self.named(ranking.answers.ravel(), ranking.probabilities.ravel()))
            yield from zip(chunk, map(Answers, zip(*[answers] * ranking.answers.shape[1], strict=True)), strict=True)

    def rankings(
        self, questions: Iterable[Question], top_k: int, scored: bool = False, as_posts: bool = False
    ) -> Iterator[tuple[list[Question], Ranking]]:
        """The questions in order, a chunk at a time. If `scored`, the rankings place each question's own answer."""

        def start(chunk: list[Question]) -> tuple[list[Question], Callable[[], Ranking]]:
            clozes, unknown = clozes_of(chunk, self.vocabulary, as_posts)

            def encode(chosen: np.ndarray) -> Batch:
                return self._batch(context_of(clozes, chosen, self.vocabulary, unknown), WINDOW)

            dearest = min(self.feeds.values(), key=lambda feed: feed.batch_size, default=Feed())
            lengths = dearest.lengths(clozes, self.vocabulary, unknown)
            right = self.right_answers(chunk) if scored else None
            return chunk, self._dispatcher.start(self.params, self.tables, encode, lengths, top_k, right)

        # Looking one ahead lets the host encode a chunk while the devices work on the one before.
        started = map(start, self.chunks(questions, self._dispatcher.chunk_size))
        for (chunk, wait), _ in itertools.pairwise(itertools.chain(started, [None])):  # type: ignore[misc]
            yield chunk, wait()

    def named(self, places: AnyArray, probabilities: AnyArray) -> Answers:
        return Answers(map(Answer, map(self.answers.__getitem__, places.tolist()), probabilities.tolist()))

    def _places(self, names: Iterable[str]) -> list[int]:
        places = {name: self.vocabulary.answer(name) for name in names}
        if strangers := [name for name, place in places.items() if place < 0]:
            raise InputError(f"these candidates are not among the model's answers: {', '.join(map(repr, strangers))}")
        if not places:
            raise InputError("candidates is empty: name at least one, or leave it out")
        return sorted(set(places.values()))

    def _best(self, logits: np.ndarray, top_k: int, among: Sequence[int]) -> Answers:
        ranking = jax.device_get(_rank(logits[:, among], top_k))
        return self.named(np.take(among, ranking.answers[0]), ranking.probabilities[0])


def _check_top_k(top_k: int) -> None:
    if top_k < 1:
        raise InputError(f"top_k is {top_k}: it must be 1 or more")


_rank = jax.jit(rank, static_argnums=1)
