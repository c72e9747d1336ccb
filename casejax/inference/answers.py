"""A caller's questions, checked, and the answers that go back."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from casejax.data.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.sources.records import Question

type Tags = str | Iterable[str] | None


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
    unknown_candidates: Sequence[str] = ()
    """The names on the shortlist that are not among the model's answers, and so were not ranked."""

    def to_json(self) -> str:
        """As `[{"answer": ..., "probability": ...}, ...]`."""
        return json.dumps(msgspec.to_builtins(list(self)), ensure_ascii=False)


class Explanation(NamedTuple):
    model: Answers
    language_model: Answers
    counts: Answers
    shares: dict[str, float]
    """The language model's and each channel's share of the winner's lead over the average answer. They sum to 1."""


class Shortlist(NamedTuple):
    places: np.ndarray
    """Those of its names in the model's answers, in order."""
    unknown: tuple[str, ...]


def to_shortlist(candidates: Iterable[str], vocabulary: Vocabulary) -> Shortlist:
    places = {name: vocabulary.answer(name) for name in to_strings(candidates, "candidates")}
    if not places:
        raise InputError("candidates is empty: name at least one, or leave it out")
    unknown = tuple(name for name, place in places.items() if place < 0)
    if len(unknown) == len(places):
        raise InputError(f"none of the candidates is among the model's answers: {', '.join(map(repr, unknown[:20]))}")
    return Shortlist(np.unique([place for place in places.values() if place >= 0]), unknown)


def to_strings(value: object, what: str) -> tuple[str, ...]:
    """From one string or several."""
    items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"{what} must be strings, not {item!r:.60}")
    return items  # type: ignore[return-value]


def to_question(text: str, tags: Tags) -> Question:
    if not isinstance(text, str):
        raise InputError(f"questions must be strings, not {text!r:.60}")
    return Question(text, () if tags is None else to_strings(tags, "a question's tags"))


def to_questions(texts: Iterable[str], tags: Iterable[Tags] | None) -> Iterator[Question]:
    """One string as `tags` is every text's tag."""
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise InputError("give a list of texts, even for one")
    if tags is None or isinstance(tags, str):
        yield from map(to_question, texts, itertools.repeat(tags))
        return
    if not isinstance(tags, Iterable):
        raise InputError(f"tags must have one entry for each text, not be {tags!r:.60}")
    for text, own in itertools.zip_longest(texts, tags, fillvalue=...):
        if text is ... or own is ...:
            raise InputError("tags must have one entry for each text, such as [['django'], ['python', 'orm']]")
        yield to_question(text, own)
