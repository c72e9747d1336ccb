"""Which names are entities, and which of those may be answers."""

from collections import Counter
from typing import NamedTuple

from casejax.errors import InputError
from casejax.sources.records import Material
from casejax.text.everyday import EVERYDAY_WORDS
from casejax.text.mentions import Lexicon, build_lexicon
from casejax.text.tokens import check_name, slug

MOST_ANSWERS = 200_000
MOST_ENTITIES = 500_000
_CHOSEN_TAGS = 5_000


class Entities(NamedTuple):
    lexicon: Lexicon
    answers: dict[str, str]
    """From each answer's token to the user's spelling."""
    tags: set[str]


def find_entities(material: Material) -> Entities:
    synonyms = _resolved({slug(alias): slug(tag) for alias, tag in material.synonyms.items()})
    answers: dict[str, str] = {}
    for name in _chosen(material, synonyms) if material.candidates is None else material.candidates:
        if (spelling := answers.setdefault(slug(name), name)) != name and material.candidates is not None:
            material.tally.notes.append(f"the candidate {name!r} reads the same as {spelling!r}, which stands for both")
    if len(answers) < 2:
        raise InputError(
            f"{len(answers)} possible answers were found, and at least two are needed: "
            "give the posts tags, or set data.candidates or data.definitions"
        )
    names = {*material.tags, *(definition.tag for definition in material.definitions)}
    names.update(*(table.names for table in material.counts))
    names.update(*(question.tags for question in material.questions.get("train", ())))
    for name in (*names, *answers.values(), *material.synonyms, *material.synonyms.values()):
        check_name(name, "the data")
    tags = {*map(slug, names), *synonyms.values()} - synonyms.keys()
    for what, count, limit in ("candidates", len(answers), MOST_ANSWERS), ("different tags", len(tags), MOST_ENTITIES):
        if count > limit:
            raise InputError(f"the data has {count:,} {what}; the limit is {limit:,}")
    return Entities(build_lexicon(answers, tags, synonyms), answers, tags)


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


def _chosen(material: Material, synonyms: dict[str, str]) -> list[str]:
    """The training answers, the terms defined that are no tags, and the most used tags, less everyday words."""
    uses: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    defined = [(definition.tag, 0) for definition in material.definitions]
    for name, count in [*defined, *sorted(material.tags.items(), key=lambda item: (-item[1], item[0]))]:
        token = slug(name)
        if token not in synonyms:
            spellings.setdefault(token, name)
        uses[synonyms.get(token, token)] += count
    tags = {slug(tag) for tag in material.tags}
    tokens = sorted((token for token in uses if not _is_everyday(token)), key=lambda token: (-uses[token], token))
    chosen = {*tokens[:_CHOSEN_TAGS], *(token for token in tokens if token not in tags)}
    asked = {question.answer for question in material.questions.get("train", ())}
    return [spellings.get(token, token) for token in sorted(chosen)] + sorted(asked)


def _is_everyday(token: str) -> bool:
    return token in EVERYDAY_WORDS or (token.isascii() and len(token) < 2) or token.isdigit()
