"""Preparation: from the files that `[data]` names to a folder of arrays, in bounded memory."""

import functools
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from casejax.config import DataConfig
from casejax.data.assemble import Assembler
from casejax.data.clozes import pose
from casejax.data.counts import most_related, outside_counts, save_counts
from casejax.data.entities import find_entities
from casejax.data.sentences import load_sentences, spool_sentences
from casejax.data.splits import split_questions
from casejax.data.vocabulary import Stored, Vocabulary, choose_words
from casejax.errors import InputError
from casejax.sources.read import read_material
from casejax.sources.records import SPLITS
from casejax.support.files import remove, write_json
from casejax.support.parallel import Map
from casejax.support.progress import progress

_HELD_OUT_CLOZES = 4000
_FEWEST_TO_HOLD_OUT = 50
_TAG_SLOTS = range(5, 13)
_MOST_COUNTED_WORDS = 2_000_000


class Manifest(msgspec.Struct):
    checksum: str
    """Of the prepared content, so it survives a move or a touch of the inputs."""
    clozes: dict[str, tuple[int, int]]
    outside_tables: int
    reading: dict[str, Any]
    made: dict[str, int]
    mentions: list[int]


def build(data: DataConfig, folder: Path, map_parts: Map) -> None:
    spool = folder / "spool"
    spool.mkdir(parents=True)
    material = read_material(data, spool, map_parts)
    entities = find_entities(material)
    questions, spare = split_questions(material, entities, data)
    answers = [(question, entities.lexicon.entity(question.answer)) for question in questions["train"]]
    training = [
        (pose(question, entities.lexicon), answer) for question, answer in answers if answer in entities.answers
    ]

    # Workers keep the lexicon by its path, so the path must differ when the lexicon does.
    spellings = msgspec.json.encode(entities.lexicon.spellings)
    spellings_file = spool / f"spellings-{zlib.crc32(spellings)}.json"
    spellings_file.write_bytes(spellings)
    targets = [spool / f"sentences-{number}" for number in range(len(material.parts) + 1)]
    counts: Counter[str] = Counter()
    for sentence in {(*posed.before, answer, *posed.after) for posed, answer in training}:
        counts.update(sentence)
    most_tags = max((len(posed.tags) for posed, _ in training), default=0)
    with progress("finding mentions", len(targets), "parts") as advance:
        jobs = zip([*material.parts, spare], targets, strict=True)
        for summary in map_parts(functools.partial(spool_sentences, spellings_file), jobs):
            for word, count in zip(summary.words, summary.counts, strict=True):
                counts[word] = counts.get(word, 0) + count
            if len(counts) > _MOST_COUNTED_WORDS:
                counts = Counter(dict(counts.most_common(_MOST_COUNTED_WORDS // 2)))
            most_tags = max(most_tags, summary.most_tags)
            advance(1)

    vocabulary = Vocabulary(
        Stored(
            **choose_words(counts, entities.answers, entities.tags, data.words),
            answers=list(entities.answers.values()),
            spellings=entities.lexicon.spellings,
            has_questions=bool(training),
            tag_slots=int(np.clip(most_tags, _TAG_SLOTS[0], _TAG_SLOTS[-1])),
        )
    )
    assembler = Assembler(folder, vocabulary)
    mentions = sum(counts[answer] for answer in entities.answers)
    share = min(0.1, _HELD_OUT_CLOZES / mentions) if mentions >= _FEWEST_TO_HOLD_OUT else 0
    with progress("making clozes", len(targets), "parts") as advance:
        for target in targets:
            assembler.add_posts(*load_sentences(target), share)
            advance(1)
    clozes = assembler.add_questions(training)
    if not assembler.size("blanks"):
        raise InputError("the corpus has nothing to learn from: no training post mentions a tag or a candidate")
    remove(spool)

    outside_tables = [outside_counts(table, vocabulary) for table in material.counts]
    if outside_tables:
        vocabulary.stored.related = most_related(outside_tables, vocabulary).ravel().tolist()
    vocabulary.save(folder / "vocabulary.json")
    scored = {split: questions[split] for split in SPLITS[1:]}
    write_json(folder / "questions.json", scored | {f"{k}-posts": v for k, v in assembler.held_out.items()}, indent=-1)
    checksum = assembler.writer.checksum
    for number, outside in enumerate(outside_tables):
        save_counts(folder / f"outside.{number}.npz", outside)
        checksum = functools.reduce(lambda crc, array: zlib.crc32(array.data, crc), outside, checksum)
    for name in "vocabulary.json", "questions.json":
        checksum = zlib.crc32((folder / name).read_bytes(), checksum)

    made = {
        **assembler.tally,
        "definitions read as posts": len(spare),
        "train clozes from posts": clozes["posts"][1],
        **{f"{split} clozes from posts": len(held) for split, held in assembler.held_out.items()},
        **{f"{split} questions": len(questions[split]) for split in SPLITS},
        "train questions whose answer is no candidate": len(answers) - len(training),
        "candidates": len(vocabulary.answers),
        "words with a vector": vocabulary.stored.vectors,
    }
    facts = material.tally.report(), made, assembler.mentions.tolist()
    write_json(folder / "manifest.json", Manifest(f"{checksum:08x}", clozes, len(material.counts), *facts))
