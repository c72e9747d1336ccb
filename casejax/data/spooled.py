"""The posts on their way to training arrays: first as sentences on disk, then as clozes."""

import functools
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from casejax.data.assemble import Assembler
from casejax.data.clozes import MOST_TAG_SLOTS
from casejax.data.entities import Entities
from casejax.data.sentences import Part, load_sentences, posts_of, spool_sentences
from casejax.data.splits import split_of
from casejax.sources.records import SPLITS
from casejax.support.parallel import Map
from casejax.support.progress import progress


class SpooledPosts(NamedTuple):
    parts: list[Part]
    paths: list[Path]
    """Those of each part's sentences."""
    clozes: int
    most_tags: int


def spool_posts(parts: list[Part], entities: Entities, spool: Path, map_parts: Map) -> SpooledPosts:
    # Workers keep the lexicon by its path, so the path must differ when the lexicon does.
    lexicon = entities.lexicon
    content = msgspec.json.encode([lexicon.spellings, lexicon.rules, sorted(lexicon.everyday)])
    lexicon_file = spool / f"lexicon-{zlib.crc32(content)}.json"
    lexicon_file.write_bytes(content)
    paths = [spool / f"sentences-{number}" for number in range(len(parts))]
    clozes = most_tags = 0
    with progress("finding mentions", len(parts), "parts") as advance:
        jobs = zip(parts, paths, strict=True)
        for mentions, tags in map_parts(functools.partial(spool_sentences, lexicon_file), jobs):
            clozes += sum(count for entity, count in mentions.items() if entity in entities.answers)
            most_tags = max(most_tags, tags)
            advance(1)
    return SpooledPosts(parts, paths, clozes, most_tags)


def add_posts(
    assembler: Assembler, posts: SpooledPosts, is_training: list[np.ndarray], held_out_share: float, keep_sources: bool
) -> Counter[str]:
    """`is_training` marks each part's sentences. Returns how many posts and sentences there were."""
    counts: Counter[str] = Counter()
    tag_slots = assembler.vocabulary.stored.tag_slots
    with progress("making clozes", len(posts.paths), "parts") as advance:
        for part, path, kept in zip(posts.parts, posts.paths, is_training, strict=True):
            words, sentences = load_sentences(path)
            assembler.add_posts(words, sentences, kept)
            if keep_sources:
                assembler.add_texts(posts_of(part), sentences.posts[kept])
            splits = split_of(sentences.thread_hashes, held_out_share)
            counts.update({f"{split} posts": int((splits == place).sum()) for place, split in enumerate(SPLITS)})
            counts["sentences"] += len(sentences.lengths)
            counts[f"posts with over {MOST_TAG_SLOTS} tags"] += int((sentences.tag_counts > tag_slots).sum())
            advance(1)
    return counts
