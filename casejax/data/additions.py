"""Preparation for an update: new posts as arrays, in a vocabulary that extends a run's own."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from casejax.config import DataConfig
from casejax.data.assemble import Assembler
from casejax.data.build import Summary
from casejax.data.copies import HashedSentences
from casejax.data.entities import Entities, find_entities
from casejax.data.sample import sample_posts, with_own_terms
from casejax.data.sentences import Sentences, load_sentences
from casejax.data.spooled import add_posts, spool_posts
from casejax.data.vocabulary import Vocabulary
from casejax.data.words import extend_words
from casejax.errors import InputError
from casejax.sources.read import read_material
from casejax.sources.records import Material
from casejax.support.files import write_json
from casejax.support.parallel import Map

LEARNT_BEFORE = "posts skipped, as the run had learnt all their sentences"


class Older(NamedTuple):
    """What preparation needs of the run that is updated."""

    data: DataConfig
    vocabulary: Vocabulary
    fingerprints: np.ndarray


def build_additions(data: DataConfig, older: Older, folder: Path, map_parts: Map) -> None:
    """Writes what `Prepared` opens."""
    spool = folder / "spool"
    spool.mkdir()
    material = read_material(data, spool, map_parts, older.data.columns)
    before = Entities.of(older.vocabulary)
    entities = _with_new_names(before, material, older)
    posts = spool_posts([*material.parts], entities, spool, map_parts)

    is_training, fingerprints, word_counts, skipped = [], [], Counter[str](), 0
    for path in posts.paths:
        words, part = load_sentences(path)
        hashes = HashedSentences(words, part.tokens, part.lengths).fingerprints
        is_learnt = np.isin(hashes, older.fingerprints)
        is_new = _is_new(part, is_learnt, np.array([word not in before.tags for word in words]))
        is_training.append(is_new[part.posts])
        fingerprints.append(hashes)
        skipped += int((~is_new).sum())
        counts = np.bincount(part.tokens[np.repeat(is_training[-1], part.lengths)], minlength=len(words))
        word_counts.update(dict(zip(words, counts.tolist(), strict=True)))
    if not word_counts.total():
        raise InputError("the run has learnt all of these posts already")

    vocabulary = Vocabulary(extend_words(older.vocabulary.stored, word_counts, entities))
    assembler = Assembler(folder, vocabulary)
    made = add_posts(assembler, posts, is_training, 0, older.data.keep_sources)
    clozes = assembler.add_questions([])
    if not assembler.size("blanks"):
        raise InputError("these posts have nothing to learn from: none mentions a tag or another answer")
    vocabulary.save(folder / "vocabulary.json")
    np.save(folder / "fingerprints.npy", np.unique(np.concatenate(fingerprints)))
    summary = Summary(
        checksum=f"{assembler.writer.checksum:08x}",
        clozes=clozes,
        outside_tables=0,
        reading=material.tally.report(),
        made={"posts": made["train posts"] - skipped, LEARNT_BEFORE: skipped},
        mentions=assembler.mentions.tolist(),
        copied_questions=[],
    )
    write_json(folder / "summary.json", summary)


def _with_new_names(before: Entities, material: Material, older: Older) -> Entities:
    """The new tags and terms become answers, or else the update's candidates."""
    answers = list(find_entities(material, before.language).answers.values())
    if material.candidates is not None:
        return before.with_names(answers, material.tags)
    if older.data.candidates or older.data.quasar:  # a tag that those candidates left out stays out
        return before.with_names(
            [name for name in answers if before.lexicon.entity(name) not in before.tags], material.tags
        )
    entities, corpus_size = before.with_names(answers, material.tags), older.vocabulary.stored.corpus_size
    if not (older.data.terms and corpus_size):  # a run of format 1 has no terms, and does not know its size
        return entities
    return with_own_terms(entities, sample_posts(material.parts), older.data.terms, corpus_size)


def _is_new(part: Sentences, is_learnt: np.ndarray, is_new_tag: np.ndarray) -> np.ndarray:
    """By post: whether it has a new sentence or a new tag. Exports overlap, and no post should be counted twice."""
    posts = len(part.tag_counts)
    owners = np.repeat(np.arange(posts), part.tag_counts)
    return np.bincount(np.append(part.posts[~is_learnt], owners[is_new_tag[part.tags]]), minlength=posts) > 0
