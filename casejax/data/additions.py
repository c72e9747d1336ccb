"""Preparation for an update: new posts as arrays, in a vocabulary that extends a run's own."""

import itertools
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from casejax.config import DataConfig
from casejax.data.assemble import Assembler
from casejax.data.build import Summary
from casejax.data.copies import HashedSentences
from casejax.data.entities import Entities, find_entities
from casejax.data.holdout import ScoredQuestions, word_counts_of
from casejax.data.sample import with_own_terms
from casejax.data.sentences import load_sentences
from casejax.data.spooled import SpooledPosts, add_posts, spool_posts
from casejax.data.vocabulary import Vocabulary
from casejax.data.words import extend_words
from casejax.errors import InputError
from casejax.sources.read import read_material
from casejax.sources.records import Material, Post, Question
from casejax.sources.spool import read_part
from casejax.support.files import write_json
from casejax.support.parallel import Map

LEARNT_BEFORE = "posts skipped, as the run had learnt them already"
_POSTS_FOR_TERMS = 20_000


class Base(NamedTuple):
    """What preparation needs of the run that is updated."""

    data: DataConfig
    vocabulary: Vocabulary
    fingerprints: np.ndarray
    scored: list[Question]


def build_additions(data: DataConfig, base: Base, folder: Path, map_parts: Map) -> None:
    """Writes what `Prepared` opens. Its `copied_questions` are places in `base.scored`."""
    spool = folder / "spool"
    spool.mkdir()
    material = read_material(data, spool, map_parts, base.data.columns)
    known = Entities.of(base.vocabulary)
    posts = spool_posts([*material.parts], known, spool, map_parts)
    are_new, is_copied = _compare(posts, known, base)
    if not any(is_new.any() for is_new in are_new):
        raise InputError("the run has learnt all of these posts already")
    new_by_part = map(itertools.compress, map(read_part, material.parts), are_new, strict=True)
    new_posts = itertools.chain.from_iterable(new_by_part)
    entities = _with_new_names(known, material, list(itertools.islice(new_posts, _POSTS_FOR_TERMS)), base)
    if entities.lexicon.spellings != known.lexicon.spellings:
        posts = spool_posts(posts.parts, entities, spool, map_parts)

    is_training, fingerprints, word_counts = [], [], Counter[str]()
    for path, is_new in zip(posts.paths, are_new, strict=True):
        words, part = load_sentences(path)
        is_training.append(is_new[part.posts])
        fingerprints.append(HashedSentences(words, *part.only(is_training[-1])).fingerprints)
        fingerprints.append(part.post_fingerprints[is_new])
        word_counts.update(word_counts_of(words, part, is_training[-1]))

    vocabulary = Vocabulary(extend_words(base.vocabulary.stored, word_counts, entities))
    assembler = Assembler(folder, vocabulary)
    add_posts(assembler, posts, is_training, 0, base.data.keep_sources)
    clozes = assembler.add_questions([])
    if not assembler.size("blanks"):
        raise InputError("these posts have nothing to learn from: none mentions a tag or another answer")
    vocabulary.save(folder / "vocabulary.json")
    np.save(folder / "fingerprints.npy", np.unique(np.concatenate(fingerprints)))
    is_new = np.concatenate(are_new)
    summary = Summary(
        checksum=f"{assembler.writer.checksum:08x}",
        clozes=clozes,
        outside_tables=0,
        reading=material.tally.report(),
        made={"posts": int(is_new.sum()), LEARNT_BEFORE: int((~is_new).sum())},
        mentions=assembler.mentions.tolist(),
        copied_questions=is_copied.nonzero()[0].tolist(),
    )
    write_json(folder / "summary.json", summary)


def _compare(posts: SpooledPosts, known: Entities, base: Base) -> tuple[list[np.ndarray], np.ndarray]:
    """For each part, which posts have a new sentence or tag; and which scored questions have a copy in those.

    Exports overlap, and no post should be counted twice. A sentence's fingerprint changes when an update adds a name
    that it holds, so a post is also known by that of its whole text.
    """
    scored = ScoredQuestions(base.scored, known.lexicon)
    are_new, is_copied = [], np.zeros(len(base.scored), bool)
    for path in posts.paths:
        words, part = load_sentences(path)
        text = HashedSentences(words, part.tokens, part.lengths)
        is_new = np.zeros(len(part.tag_counts), bool)
        is_new[part.posts[~np.isin(text.fingerprints, base.fingerprints)]] = True
        is_new &= ~np.isin(part.post_fingerprints, base.fingerprints)
        is_new_tag = np.array([word not in known.tags for word in words], bool)[part.tags]
        is_new[np.repeat(np.arange(len(is_new)), part.tag_counts)[is_new_tag]] = True
        are_new.append(is_new)
        is_copied |= scored.copies_in(HashedSentences(words, *part.only(is_new[part.posts])))[0]
    return are_new, is_copied


def _with_new_names(known: Entities, material: Material, new_posts: list[Post], base: Base) -> Entities:
    """The new tags and terms become answers, or else the update's candidates."""
    answers = list(find_entities(material, known.language).answers.values())
    if material.candidates is not None:
        return known.with_names(answers, material.tags)
    if base.data.candidates or base.data.quasar:  # a tag that those candidates left out stays out
        unseen = [name for name in answers if known.lexicon.entity(name) not in known.tags]
        return known.with_names(unseen, material.tags)
    entities, corpus_size = known.with_names(answers, material.tags), base.vocabulary.stored.corpus_size
    if not (base.data.terms and corpus_size):  # a run of format 1 has no terms
        return entities
    return with_own_terms(entities, new_posts, base.data.terms, corpus_size)
