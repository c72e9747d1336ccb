"""Which names are entities, and which of those may be answers."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from casejax.data.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.sources.records import Material
from casejax.text.language import FUNCTION_WORDS, everyday_words
from casejax.text.mentions import Lexicon, build_lexicon
from casejax.text.tokens import check_name, slug

MOST_ANSWERS = 200_000
MOST_ENTITIES = 500_000
_CHOSEN_TAGS = 5_000


class Entities(NamedTuple):
    """Names are tokens."""

    lexicon: Lexicon
    answers: dict[str, str]
    """From each answer to its spelling: the user's, or for a term the corpus's."""
    tags: set[str]
    """In a run's vocabulary, every answer counts as one too."""
    language: str
    terms: frozenset[str]
    phrases: dict[str, list[str]]
    """The tokens that make up each term of several words."""

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Entities:
        stored, words = vocabulary.stored, vocabulary.words
        answers = [words[word] for word in stored.answer_words]
        tags, terms = {words[word] for word in stored.entities}, frozenset(answers[place] for place in stored.terms)
        spellings = dict(zip(answers, stored.answers, strict=True))
        return cls(vocabulary.lexicon, spellings, tags, stored.language, terms, stored.phrases)

    def with_names(self, answers: Iterable[str], tags: Iterable[str] = ()) -> Entities:
        """Whatever spelt an entity before still spells that one."""
        older = self.lexicon
        new_answers: dict[str, str] = {}
        for name in answers:
            if (token := older.entity(check_name(name, "the data"))) not in self.answers:
                new_answers.setdefault(token, name)
        new_tags = {older.entity(check_name(name, "the data")) for name in tags} - self.tags
        _check_counts(len(self.answers) + len(new_answers), len(self.tags) + len(new_tags))
        everyday = frozenset(everyday_words(self.language))
        spellings = build_lexicon(new_answers, new_tags, {}, everyday).spellings | older.spellings
        lexicon = Lexicon(spellings, older.rules, older.everyday)
        return self._replace(lexicon=lexicon, answers=self.answers | new_answers, tags=self.tags | new_tags)

    def with_terms(self, terms: list[str]) -> Entities:
        with_words = self.with_names(term for term in terms if " " not in term)
        with_phrases = with_words.with_names(terms)
        new = [answer for answer in with_phrases.answers if answer not in self.answers]
        parts = {term: with_words.lexicon.tokens(with_phrases.answers[term]) for term in new}
        phrases = {term: tokens for term, tokens in parts.items() if len(tokens) > 1}
        return with_phrases._replace(terms=self.terms.union(new), phrases=self.phrases | phrases)


def find_entities(material: Material, language: str) -> Entities:
    """The tags, and as answers the candidates or else most of the tags."""
    synonyms = _resolved({slug(alias): slug(tag) for alias, tag in material.synonyms.items()})
    answers: dict[str, str] = {}
    for name in _chosen(material, synonyms, language) if material.candidates is None else material.candidates:
        if (spelling := answers.setdefault(slug(name), name)) != name and material.candidates is not None:
            material.tally.notes.append(f"the candidate {name!r} reads the same as {spelling!r}, which stands for both")
    names = {*material.tags, *(definition.tag for definition in material.definitions)}
    names.update(*(table.names for table in material.counts))
    names.update(*(question.tags for question in material.questions.get("train", ())))
    for name in (*names, *answers.values(), *material.synonyms, *material.synonyms.values()):
        check_name(name, "the data")
    tags = {*map(slug, names), *synonyms.values()} - synonyms.keys()
    _check_counts(len(answers), len(tags))
    lexicon = build_lexicon(answers, tags, synonyms, frozenset(everyday_words(language)))
    return Entities(lexicon, answers, tags, language, terms=frozenset(), phrases={})


def _check_counts(answers: int, tags: int) -> None:
    for what, count, limit in ("candidates", answers, MOST_ANSWERS), ("different tags", tags, MOST_ENTITIES):
        if count > limit:
            raise InputError(f"the data has {count:,} {what}; the limit is {limit:,}")


def _resolved(synonyms: dict[str, str]) -> dict[str, str]:
    """Each alias to the end of its chain. Aliases in a loop are dropped."""
    resolved = {}
    for alias, tag in synonyms.items():
        seen = {alias}
        while tag in synonyms and tag not in seen:
            seen.add(tag)
            tag = synonyms[tag]
        if tag not in seen:
            resolved[alias] = tag
    return resolved


def _chosen(material: Material, synonyms: dict[str, str], language: str) -> list[str]:
    """The training answers, the names defined that are no tags, and the most used tags."""
    uses: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    defined = [(definition.tag, 0) for definition in material.definitions]
    for name, count in [*defined, *sorted(material.tags.items(), key=lambda item: (-item[1], item[0]))]:
        token = slug(name)
        if token not in synonyms:
            spellings.setdefault(token, name)
        uses[synonyms.get(token, token)] += count
    tags = {slug(tag) for tag in material.tags}
    tokens = sorted(can_be_answers(uses, language), key=lambda token: (-uses[token], token))
    chosen = {*tokens[:_CHOSEN_TAGS], *(token for token in tokens if token not in tags)}
    asked = {question.answer for question in material.questions.get("train", ())}
    return [spellings.get(token, token) for token in sorted(chosen)] + sorted(asked)


def can_be_answers(tokens: Iterable[str], language: str) -> list[str]:
    """Those that are no function word, Latin letter or number, as tags sometimes are."""
    function_words = set(everyday_words(language)[:FUNCTION_WORDS])
    return [
        token
        for token in tokens
        if not (token in function_words or (token.isascii() and len(token) < 2) or token.isdigit())
    ]
