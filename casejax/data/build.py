"""Preparation: from the files that `[data]` names to a folder of arrays, in bounded memory."""

import itertools
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from casejax.config import DataConfig
from casejax.data.arrays import ArrayWriter
from casejax.data.assemble import Assembler
from casejax.data.clozes import FEWEST_TAG_SLOTS, MOST_TAG_SLOTS, tokenize_question
from casejax.data.copies import HashedSentences, find_copies
from casejax.data.counts import Counts, most_related, outside_counts, save_counts
from casejax.data.entities import Entities, find_entities
from casejax.data.holdout import LARGEST_SHARE, Holdout, ScoredQuestions, TrainingQuestion, held_out_sentences
from casejax.data.sample import language_of, never_scored, sample_posts, with_own_terms
from casejax.data.sentences import split_sentences
from casejax.data.sizes import FEW_QUESTIONS
from casejax.data.splits import split_questions
from casejax.data.spooled import SpooledPosts, add_posts, spool_posts
from casejax.data.vocabulary import Vocabulary
from casejax.data.words import choose_words
from casejax.errors import InputError
from casejax.sources.read import read_material
from casejax.sources.records import SPLITS, Material, PairCounts, Question
from casejax.support.files import remove, write_json
from casejax.support.parallel import Map
from casejax.support.progress import progress

FEWEST_TO_HOLD_OUT = 50
"""Posts with fewer clozes than this are all trained on."""
REMOVED_SENTENCES = "sentences of posts removed, as copies of dev or test questions"
REMOVED_QUESTIONS = "train questions removed, as copies of dev or test questions"
UNSCORED_CLOZES = "held-out clozes not scored, as copies of training text"

_LEAST_SHARE_OF_QUESTIONS = 0.02
"""Of the clozes. Questions that are few, and under this share, cannot teach a kind of their own: they read as posts."""
_HELD_OUT_CLOZES = 4000
_MOST_COUNTED_WORDS = 2_000_000


class Summary(msgspec.Struct):
    """What preparation read and made."""

    checksum: str
    """Of the prepared content, so it survives a move or a touch of the inputs."""
    clozes: dict[str, tuple[int, int]]
    """The range of clozes of "posts", "questions" and "variants"."""
    outside_tables: int
    reading: dict[str, Any]
    made: dict[str, int]
    mentions: list[int]
    """Each answer's clozes in the training posts."""
    copied_questions: list[int]
    """The places, among the dev and then the test questions, of those whose copies were removed."""


class _Division(NamedTuple):
    """The corpus, divided into what is trained on and what is scored."""

    questions: list[TrainingQuestion]
    is_training: list[np.ndarray]
    """For each spooled part, by sentence."""
    word_counts: Counter[str]
    held_out: dict[str, list[Question]]
    copied_questions: np.ndarray
    removed: dict[str, int]


def build(data: DataConfig, holds_out: bool, folder: Path, map_parts: Map) -> None:
    spool = folder / "spool"
    spool.mkdir(parents=True)
    material = read_material(data, spool, map_parts)
    entities = _entities(material, data, holds_out)
    questions, other_posts = split_questions(material, entities, data, holds_out)
    scored = ScoredQuestions(questions["dev"] + questions["test"], entities.lexicon)
    posts = spool_posts([*material.parts, other_posts], entities, spool, map_parts)
    answerable = [each for each in questions["train"] if entities.lexicon.entity(each.answer) in entities.answers]
    as_posts = len(answerable) < min(FEW_QUESTIONS, _LEAST_SHARE_OF_QUESTIONS * posts.clozes)
    tokenized = [_tokenized(question, entities, as_posts) for question in answerable]
    has_enough = holds_out and posts.clozes >= FEWEST_TO_HOLD_OUT
    share = min(LARGEST_SHARE, _HELD_OUT_CLOZES / posts.clozes) if has_enough else 0
    division = _divide(posts, share, tokenized, scored, entities, folder, map_parts)

    most_tags = max([posts.most_tags, *(len(question.tokenized.tags) for question in division.questions)])
    tag_slots = int(np.clip(most_tags, FEWEST_TAG_SLOTS, MOST_TAG_SLOTS))
    has_questions = bool(division.questions) and not as_posts
    stored = choose_words(division.word_counts, entities, data.words, has_questions, tag_slots)
    vocabulary = Vocabulary(stored)
    assembler = Assembler(folder, vocabulary)
    post_counts = add_posts(assembler, posts, division.is_training, share, data.keep_sources)
    clozes = assembler.add_questions(division.questions)
    if not assembler.size("blanks"):
        raise InputError("the corpus has nothing to learn from: no training post mentions a tag or a candidate")
    remove(spool)

    outside_tables = _save_outside_tables(material.counts, vocabulary, folder)
    if outside_tables:
        stored.related = most_related(outside_tables, vocabulary).ravel().tolist()
    vocabulary.save(folder / "vocabulary.json")
    splits = {"dev": questions["dev"], "test": questions["test"], **division.held_out}
    write_json(folder / "questions.json", splits, indent=-1)

    checksum = assembler.writer.checksum
    for path in folder / "vocabulary.json", folder / "questions.json", *sorted(folder.glob("outside.*.npz")):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    made = {
        **post_counts,
        "definitions read as posts": len(other_posts),
        "train clozes from posts": clozes["posts"][1],
        **{f"{split} clozes from posts": len(splits[f"{split}-posts"]) for split in SPLITS[1:]},
        **{f"{split} questions": len(questions[split]) for split in SPLITS},
        "train questions whose answer is no candidate": len(questions["train"]) - len(answerable),
        **division.removed,
        "candidates": len(vocabulary.answers),
        "candidates that are the corpus's own terms": len(stored.terms),
        "words with a vector": stored.vectors,
    }
    summary = Summary(
        checksum=f"{checksum:08x}",
        clozes=clozes,
        outside_tables=len(outside_tables),
        reading=material.tally.report(),
        made=made,
        mentions=assembler.mentions.tolist(),
        copied_questions=division.copied_questions.nonzero()[0].tolist(),
    )
    write_json(folder / "summary.json", summary)


def _entities(material: Material, data: DataConfig, holds_out: bool) -> Entities:
    sample = sample_posts(material.parts)
    entities = find_entities(material, data.language or language_of(sample))
    if material.candidates is None and data.terms:
        sample = never_scored(sample, material, entities) if holds_out else sample
        entities = with_own_terms(entities, sample, data.terms)
    if len(entities.answers) < 2:
        raise InputError(
            f"{len(entities.answers)} possible answers were found, and at least two are needed: "
            "give the posts tags, or set data.candidates or data.definitions"
        )
    return entities


def _tokenized(question: Question, entities: Entities, as_post: bool) -> TrainingQuestion:
    lexicon = entities.lexicon
    return TrainingQuestion(tokenize_question(question, lexicon, as_post), lexicon.entity(question.answer))


def _divide(
    posts: SpooledPosts,
    share: float,
    questions: list[TrainingQuestion],
    scored: ScoredQuestions,
    entities: Entities,
    folder: Path,
    map_parts: Map,
) -> _Division:
    """Also writes the fingerprints of the training sentences and posts in `folder`."""
    held_out = [sentence for path in posts.paths for sentence in held_out_sentences(path, share, entities.answers)]
    holdout = Holdout(scored, HashedSentences.of([sentence.tokens for sentence in held_out]), share)

    copied_questions, is_copy = scored.copies_among([question.text() for question in questions])
    questions = list(itertools.compress(questions, ~is_copy))
    texts = sorted({(*question.tokenized.before, question.answer, *question.tokenized.after) for question in questions})
    word_counts = Counter(itertools.chain.from_iterable(texts))
    sentences = {tuple(sentence) for question in questions for sentence in split_sentences(question.text())}
    in_questions = HashedSentences.of(sorted(sentences))
    copied_held_out = find_copies(holdout.held_out, in_questions)[0]

    is_training, removed_sentences, writer = [], 0, ArrayWriter(folder)
    writer.append(fingerprints=in_questions.fingerprints)
    with progress("finding copies", len(posts.paths), "parts") as advance:
        for selection in map_parts(holdout.select, posts.paths):
            is_training.append(selection.is_training)
            writer.append(fingerprints=selection.fingerprints)
            removed_sentences += selection.removed_sentences
            copied_questions |= selection.copied_questions
            copied_held_out |= selection.copied_held_out
            word_counts.update(selection.word_counts)
            if len(word_counts) > _MOST_COUNTED_WORDS:
                word_counts = Counter(dict(word_counts.most_common(_MOST_COUNTED_WORDS // 2)))
            advance(1)

    clozes: dict[str, list[Question]] = {"dev-posts": [], "test-posts": []}
    for sentence in itertools.compress(held_out, ~copied_held_out):
        clozes[f"{sentence.split}-posts"] += sentence.clozes
    removed = {
        REMOVED_SENTENCES: removed_sentences,
        REMOVED_QUESTIONS: int(is_copy.sum()),
        UNSCORED_CLOZES: sum(len(sentence.clozes) for sentence in itertools.compress(held_out, copied_held_out)),
    }
    np.load(folder / "fingerprints.npy", mmap_mode="r+").sort()
    return _Division(questions, is_training, word_counts, clozes, copied_questions, removed)


def _save_outside_tables(tables: list[PairCounts], vocabulary: Vocabulary, folder: Path) -> list[Counts]:
    """Each table less its diagonal, for the gated channels; and the sum of all, whole, for the paper's prior."""
    off_diagonal = [outside_counts([table], vocabulary, with_diagonal=False) for table in tables]
    for number, counts in enumerate(off_diagonal):
        save_counts(folder / f"outside.{number}.npz", counts)
    if tables:
        save_counts(folder / "outside.all.npz", outside_counts(tables, vocabulary, with_diagonal=True))
    return off_diagonal
