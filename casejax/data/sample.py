"""What is learnt from a sample of the posts before they are tokenized: their language, and their own terms."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from casejax.data.copies import HashedSentences
from casejax.data.entities import Entities
from casejax.data.holdout import LARGEST_SHARE, sentence_of, texts_with_copies
from casejax.data.sentences import split_sentences, thread_hashes
from casejax.data.splits import split_of
from casejax.sources.records import Material, Post
from casejax.sources.spool import read_part
from casejax.text.language import likeliest_language
from casejax.text.terms import find_terms
from casejax.text.usage import Usage

_SAMPLE_BYTES, _LONGEST_POST_STEP = 8_000_000, 4
_POSTS_FOR_LANGUAGE, _CHARACTERS_FOR_LANGUAGE = 500, 500


def sample_posts(parts: Sequence[Path]) -> list[Post]:
    """All of a small corpus. Of a large one, a few megabytes from all over it."""
    step = math.ceil(sum(part.stat().st_size for part in parts) / _SAMPLE_BYTES)
    post_step = min(step, _LONGEST_POST_STEP)
    part_step = math.ceil(step / post_step)
    return [post for part in parts[::part_step] for post in read_part(part)[::post_step]]


def language_of(posts: list[Post]) -> str:
    spread = posts[:: math.ceil(len(posts) / _POSTS_FOR_LANGUAGE)]
    return likeliest_language(post.text[:_CHARACTERS_FOR_LANGUAGE] for post in spread)


def never_scored(posts: list[Post], material: Material, entities: Entities) -> list[Post]:
    """Those that will not be held out, and that hold no copy of a dev or test question, or of any definition."""
    lexicon = entities.lexicon
    posts = list(itertools.compress(posts, split_of(thread_hashes(posts), LARGEST_SHARE) == 0))
    questions = [*material.questions.get("dev", ()), *material.questions.get("test", ())]
    definitions = [each for found in material.definitions for each in split_sentences(lexicon.tokens(found.text))]
    if not (posts and (questions or definitions)):
        return posts
    texts = [lexicon.tokens(post.text.replace("\n", " . ")) for post in posts]
    scored = HashedSentences.of([*(sentence_of(question, lexicon) for question in questions), *definitions])
    return list(itertools.compress(posts, ~texts_with_copies(scored, texts)[1]))


def with_own_terms(entities: Entities, posts: list[Post], most: int, other_words: int = 0) -> Entities:
    """`other_words` is the size of the corpus that these posts are added to."""
    usage = Usage((post.text for post in posts), entities.language)
    return entities.with_terms(find_terms(usage, entities.lexicon, entities.language, most, other_words))
