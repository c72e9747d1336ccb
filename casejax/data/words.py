"""Choosing the words that a model knows, from their counts in the training text."""

import itertools
from collections import Counter
from collections.abc import Iterable

import msgspec

from casejax.data.entities import Entities
from casejax.data.vocabulary import SPECIAL, Stored
from casejax.text.language import FUNCTION_WORDS, everyday_words, word_frequencies
from casejax.text.tokens import NEWEST_RULES

_MOST_WORDS = 100_000
_RARE = 3
_CONTENT_COUNT = 5


def choose_words(counts: Counter[str], entities: Entities, most: int, has_questions: bool, tag_slots: int) -> Stored:
    """Every entity is known, and every answer has a vector.

    So have the `most` commonest words, unless they are rare: the unknown word's vector must be learnt from something.
    """
    corpus_size, counts = counts.total(), _with_parts_of_phrases(counts, entities)
    names = {*entities.tags, *entities.answers} - {*SPECIAL}
    common = _commonest_first((word for word in counts if counts[word] > 1), counts)
    with_vectors = {*(word for word in common[:most] if counts[word] >= _RARE), *entities.answers}
    ranked = _commonest_first({*common[: max(most, _MOST_WORDS)], *names} - {*SPECIAL}, counts)
    rank = {word: place for place, word in enumerate([*SPECIAL, *ranked])}
    words = [*SPECIAL, *sorted(ranked, key=lambda word: word not in with_vectors)]
    numbers, everyday = dict(zip(words, itertools.count())), everyday_words(entities.language)
    content = [word for word in _content_words(ranked, names, everyday) if counts[word] >= _CONTENT_COUNT]
    return Stored(
        words=words,
        vectors=len({*SPECIAL, *with_vectors}),
        rarity=[rank[word] for word in words],
        entities=sorted(numbers[word] for word in names),
        content_words=[numbers[word] for word in content],
        answers=list(entities.answers.values()),
        answer_words=[numbers[answer] for answer in entities.answers],
        spellings=entities.lexicon.spellings,
        has_questions=has_questions,
        tag_slots=tag_slots,
        rules=NEWEST_RULES,
        language=entities.language,
        everyday_words=everyday,
        terms=[place for place, answer in enumerate(entities.answers) if answer in entities.terms],
        phrases=entities.phrases,
        corpus_size=corpus_size,
    )


def extend_words(older: Stored, counts: Counter[str], entities: Entities) -> Stored:
    """For an update. Older words and answers keep their numbers, which the tables' keys are made of."""
    corpus_size = older.corpus_size + counts.total() if older.corpus_size else 0
    counts = _with_parts_of_phrases(counts, entities)
    names = {*entities.tags, *entities.answers} - {*SPECIAL}
    # In ten posts most words come once. Of those, only the language's own are kept: another may be someone's secret.
    listed = word_frequencies(entities.language)
    common = _commonest_first((word for word in counts if counts[word] > 1 or word in listed), counts)
    common = [word for word in common[:_MOST_WORDS] if word not in SPECIAL]
    words = older.words + _commonest_first({*common, *names} - {*older.words}, counts)
    numbers = dict(zip(words, itertools.count()))
    present = [word for word in counts if word in numbers and word not in SPECIAL]
    content = _content_words(present, names, everyday_words(entities.language))
    return msgspec.structs.replace(
        older,
        words=words,
        rarity=[*older.rarity, *range(len(older.words), len(words))],
        entities=sorted(numbers[word] for word in names),
        content_words=sorted({*older.content_words, *(numbers[word] for word in content)}),
        answers=list(entities.answers.values()),
        answer_words=[numbers[answer] for answer in entities.answers],
        spellings=entities.lexicon.spellings,
        terms=[place for place, answer in enumerate(entities.answers) if answer in entities.terms],
        phrases=entities.phrases,
        corpus_size=corpus_size,
    )


def _with_parts_of_phrases(counts: Counter[str], entities: Entities) -> Counter[str]:
    """Training also reads each phrase word by word."""
    of_parts: Counter[str] = Counter()
    for phrase, parts in entities.phrases.items():
        of_parts.update(dict.fromkeys(parts, counts[phrase]))
    return counts + of_parts


def _commonest_first(words: Iterable[str], counts: Counter[str]) -> list[str]:
    return sorted(words, key=lambda word: (-counts[word], word))


def _content_words(words: list[str], names: set[str], everyday: list[str]) -> list[str]:
    others = names.union(everyday[:FUNCTION_WORDS])
    return [word for word in words if len(word) > 1 and word not in others]
