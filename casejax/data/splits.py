"""Train, dev and test, by a hash of a name: no seed and no order of rows can change them."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from casejax.config import DataConfig
from casejax.data.entities import Entities
from casejax.errors import InputError
from casejax.sources.records import SPLITS, Definition, Material, Post, Question
from casejax.text.blank import ANY_BLANK, BLANK, split_at_blank

_FIRST_BLANK = 4
_HELD_OUT_DEFINITIONS = 1500
_GUIDANCE = re.compile(
    r"(?:(?:use )?this tag (?:\S+ ){0,3}?)?(?:(?:use )?for |to )?(?:\S+ )?(?:questions|issues|discussions?) "
    r"(?:(?:that|which) (?:are )?)?(?:specifically )?(?:about|regarding|concerning|involving|on|\S+ (?:to|with)) "
)


def hash_fraction(name: str) -> float:
    """A number in [0, 1) that depends on the name alone."""
    return int.from_bytes(hashlib.blake2b(name.encode(errors="replace"), digest_size=6).digest()) / 2**48


def split_of(hashes: np.ndarray, share: float) -> np.ndarray:
    """Places in `SPLITS`, giving `share` each to dev and test. Nothing moves between the two when `share` changes."""
    return (hashes < share) + 2 * (hashes >= 1 - share)


def blank_at(tokens: Sequence[str], place: int) -> str:
    before, after = (ANY_BLANK.sub("", " ".join(side)) for side in (tokens[:place], tokens[place + 1 :]))
    return f"{before} {BLANK} {after}".strip()


def split_questions(
    material: Material, entities: Entities, data: DataConfig, holds_out: bool
) -> tuple[dict[str, list[Question]], list[Post]]:
    """The questions of each split, and as posts the training definitions that no question was made from."""
    head = entities.lexicon.entity
    if data.folds and (material.questions or data.folds < 3 or data.fold >= data.folds):
        raise InputError("data.folds must be 3 or more and data.fold below it, with questions made from definitions")
    definitions = sorted(set(material.definitions))
    hashes = np.array([hash_fraction(head(definition.tag)) for definition in definitions])
    if material.questions:
        questions, places = material.questions, np.zeros(len(hashes), int)
    else:
        share = min(0.15, _HELD_OUT_DEFINITIONS / max(len(hashes), 1))
        if data.folds:  # `data.fold` is test, the next fold is dev, and the rest are train
            fold = (np.floor(hashes * data.folds) - data.fold) % data.folds
            places = np.select([fold == 0, fold == 1], [SPLITS.index("test"), SPLITS.index("dev")])
        else:
            places = split_of(hashes, share)
        places = places if holds_out else np.zeros_like(places)
        questions = {split: [] for split in SPLITS}
        for definition, place in zip(definitions, places, strict=True):
            questions[SPLITS[place]] += _questions_from(definition, entities)

    if data.folds and not any(questions.values()):
        raise InputError("--folds splits the questions made from definitions, and this data has none")

    def heads(questions: Iterable[Question]) -> set[str]:
        return {head(question.tags[0]) for question in questions if question.tags}

    asked = heads(question for split in SPLITS for question in questions[split])
    spare = [
        found for found, place in zip(definitions, places, strict=True) if not place and head(found.tag) not in asked
    ]
    posts = [Post("", (each.tag,), each.text, f"definition of {each.tag}") for each in spare]
    return (questions, posts) if holds_out else _all_for_training(questions, posts)


def _all_for_training(
    questions: dict[str, list[Question]], posts: list[Post]
) -> tuple[dict[str, list[Question]], list[Post]]:
    """For a refit. A model with no training questions reads every text as a post, so there the others become posts."""
    held_out, splits = questions["dev"] + questions["test"], {split: list[Question]() for split in SPLITS}
    if questions["train"]:
        return splits | {"train": questions["train"] + held_out}, posts
    answered = [Post("", each.tags, each.answer.join(split_at_blank(each.text)), each.uid) for each in held_out]
    return splits, posts + answered


def _questions_from(definition: Definition, entities: Entities) -> Iterator[Question]:
    """One for each mention from the fifth word on. Guidance, such as "For questions about", is not counted."""
    tokens = entities.lexicon.tokens(definition.text)
    guidance = _GUIDANCE.match(" ".join(tokens))
    for place in range(_FIRST_BLANK + (guidance[0].count(" ") if guidance else 0), len(tokens)):
        if answer := entities.answers.get(tokens[place]):
            yield Question(blank_at(tokens, place), (definition.tag,), answer, f"{definition.tag}@{answer}@{place}")
