"""The public `Model`: weights, tables, and the host's way from strings to a batch."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from casejax.answerer import Answerer, Answers, Tags, to_question, to_questions
from casejax.corpus.clozes import WINDOW, Clozes, Context, context_of, pose, to_clozes
from casejax.corpus.feeds import Feed
from casejax.corpus.keys import KEYS
from casejax.corpus.shelves import Shelves
from casejax.corpus.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.model.batch import Batch
from casejax.model.channels import Tables
from casejax.model.encoders import Encoder
from casejax.model.fusion import LANGUAGE_MODEL, Params, calibrated_logits, contributions, predict
from casejax.model.ranking import Ranking, rank
from casejax.sources.records import Question
from casejax.training.mesh import make_mesh, replicated, sharded

MOST_QUESTIONS = 100_000
_LENGTHS = (16, 32, WINDOW)
_BATCHES_PER_CHUNK = 4


class Explanation(NamedTuple):
    model: Answers
    language_model: Answers
    counts: Answers
    shares: dict[str, float]
    """The language model's and each channel's share of the winner's lead over the average answer. They sum to 1."""


class Model(Answerer):
    """A trained cloze model, as `casejax.load` returns it."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        feeds: Mapping[str, Feed],
        shelves: Shelves,
        params: Params,
    ) -> None:
        super().__init__(vocabulary)
        self.feeds, self.shelves = feeds, shelves
        self.params, self.tables = jax.device_put(params), shelves.tables
        self._folded: tuple[Params | None, Params] = None, self.params

    def encode(self, texts: Iterable[str], tags: Iterable[Tags] | None = None, length: int | None = None) -> Batch:
        """A batch for `casejax.predict`. `tags` has one entry for each text.

        `length` is the number of tokens on each side of the blank: 16, 32 or 64 as the texts need, unless it is given.
        """
        questions = list(itertools.islice(to_questions(texts, tags), MOST_QUESTIONS + 1))
        if len(questions) > MOST_QUESTIONS:
            raise InputError(f"encode takes at most {MOST_QUESTIONS:,} questions in a call; fill_many takes any number")
        if length is not None and length < 4:
            raise InputError(f"length is {length}: it must be 4 or more")
        clozes, unknown = self._clozes(questions, False, min(length or WINDOW, WINDOW))
        context = context_of(clozes, slice(None), self.vocabulary, unknown)
        if length:  # a feed may fit its arrays to the texts only when the context is narrower than `length`
            context.sides = np.pad(context.sides, ((0, 0), (0, 0), (0, length - context.sides.shape[-1])))
        return self._batch(context, length)

    def _clozes(self, questions: Sequence[Question], as_posts: bool, window: int = 0) -> tuple[Clozes, list[str]]:
        """Given a `window`, shapes are fixed. Otherwise questions with one tag each, the usual case, get one slot."""
        lexicon, stored = self.vocabulary.lexicon, self.vocabulary.stored
        as_posts = as_posts or not stored.has_questions
        posed = (pose(question, lexicon, as_posts, window or WINDOW) for question in questions)
        return to_clozes(posed, self.vocabulary, [stored.tag_slots] if window else [1, stored.tag_slots])

    def _batch(self, context: Context, length: int | None = None) -> Batch:
        length = length or next(bucket for bucket in _LENGTHS if bucket >= context.sides.shape[-1])
        keys = {kind: KEYS[kind](context) for kind in {channel.keys for channel in self.tables.channels}}
        return Batch(
            texts={name: feed.ask(context, length) for name, feed in self.feeds.items()},
            rows={channel.name: self.shelves.rows(channel, keys[channel.keys]) for channel in self.tables.channels},
            kinds=context.kinds,
        )

    def context_of(self, questions: Sequence[Question], as_posts: bool = False) -> Context:
        clozes, unknown = self._clozes(questions, as_posts)
        return context_of(clozes, slice(None), self.vocabulary, unknown)

    def batch_of(self, questions: Sequence[Question], as_posts: bool = False, length: int | None = None) -> Batch:
        return self._batch(self.context_of(questions, as_posts), length)

    def log_probs(self, questions: Sequence[Question], as_posts: bool = False) -> np.ndarray:
        full = [*questions, *[questions[-1]] * (_padded(len(questions)) - len(questions))]
        return np.asarray(predict(self.params, self.tables, self.batch_of(full, as_posts, WINDOW)))[: len(questions)]

    def rankings(
        self, questions: Iterable[Question], top_k: int, scored: bool = False, as_posts: bool = False
    ) -> Iterator[tuple[list[Question], Ranking]]:
        # The host encodes one chunk while the devices work on the one before.
        pending = None
        for chunk in self.chunks(questions, _BATCHES_PER_CHUNK * self._batch_size):
            started = chunk, *self._start(chunk, top_k, self.right_answers(chunk) if scored else None, as_posts)
            if pending:
                yield _collect(*pending)
            pending = started
        if pending:
            yield _collect(*pending)

    @functools.cached_property
    def _batch_size(self) -> int:
        """On a CPU, few enough that the logits stay in its cache."""
        most = 512 if jax.default_backend() == "cpu" else 2048
        return min(max(most * 2**13 // _padded(len(self.answers)), 8), most) * jax.local_device_count()

    def _start(
        self, questions: Sequence[Question], top_k: int, right: np.ndarray | None, as_posts: bool
    ) -> tuple[np.ndarray | None, list[Ranking]]:
        """Sets the devices to work. Returns the order in which the questions went, and the rankings to come."""
        if len(questions) == 1:
            return None, [_answer(self.params, self.tables, self.batch_of(questions, as_posts), top_k, right)]
        clozes, unknown = self._clozes(questions, as_posts)
        devices = jax.local_device_count()
        size = min(self._batch_size, _padded(-(-len(questions) // devices)) * devices)
        order = np.argsort(clozes.before + clozes.after, kind="stable")
        order = np.pad(order, (0, -len(order) % size), mode="edge")
        weights, place = (self._params_for(len(questions)), self.tables), lambda tree: tree
        if devices > 1:
            mesh = make_mesh(jax.local_devices())
            weights, place = replicated(weights, mesh), functools.partial(sharded, mesh=mesh)
        rankings = []
        for chosen in order.reshape(-1, size):
            batch = self._batch(context_of(clozes, chosen, self.vocabulary, unknown), WINDOW)
            batch, answers = place((batch, None if right is None else right[chosen]))
            rankings.append(_answer(*weights, batch, top_k, answers))
        return order, rankings

    def _params_for(self, questions: int) -> Params:
        """Folding the word vectors into the encoders is worth its time from the first full chunk on."""
        if self._folded[0] is not self.params:
            if questions < _BATCHES_PER_CHUNK * self._batch_size:
                return self.params
            folded = {name: encoder for name, encoder in _fold(self.params).items() if encoder}
            self._folded = self.params, self.params.replace(encoders=self.params.encoders | folded)
        return self._folded[1]

    def explain(self, text: str, tags: Tags = None, top_k: int = 5) -> Explanation:
        """The answers of the whole model, of its language model alone and of its counts alone, and who chose."""
        whole = self.fill(text, tags, top_k)
        batch = self.batch_of([to_question(text, tags)])
        parts = {name: np.asarray(part) for name, part in contributions(self.params, self.tables, batch).items()}
        winner = self.vocabulary.answer(whole[0].answer)
        leads = {name: float(part[0, winner] - part.mean()) for name, part in parts.items()}
        total = sum(leads.values()) or 1.0

        def alone(logits: np.ndarray) -> Answers:
            ranking = jax.device_get(rank(jnp.asarray(logits), top_k))
            return self.named(ranking.answers[0], ranking.probabilities[0]) if np.ptp(logits) else Answers()

        language = parts.pop(LANGUAGE_MODEL)
        shares = {name: leads[name] / total for name in sorted(leads, key=lambda name: -leads[name])}
        return Explanation(whole, alone(language), alone(sum(parts.values(), 0 * language)), shares)


@functools.partial(jax.jit, static_argnums=3)
def _answer(params: Params, tables: Tables, batch: Batch, top_k: int, right: jax.Array | None) -> Ranking:
    return rank(calibrated_logits(params, tables, batch), top_k, right)


@jax.jit
def _fold(params: Params) -> dict[str, Encoder | None]:
    return {name: encoder.folded(params.words) for name, encoder in params.encoders.items()}


def _padded(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


def _collect(
    questions: list[Question], order: np.ndarray | None, rankings: list[Ranking]
) -> tuple[list[Question], Ranking]:
    if order is None:
        return questions, jax.tree.map(np.asarray, rankings[0])
    places = np.empty(len(questions), np.int64)
    places[order] = np.arange(len(order))
    return questions, jax.tree.map(lambda *parts: np.concatenate(parts)[places], *jax.device_get(rankings))
