"""What is learnt from a sample of the posts before they are tokenized: their language, and their own terms."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from casejax.data.entities import Entities
from casejax.data.holdout import LARGEST_SHARE, ScoredQuestions
from casejax.data.sentences import thread_hashes
from casejax.data.splits import split_of
from casejax.sources.records import Post, Question
from casejax.sources.spool import read_part
from casejax.text.language import likeliest_language
from casejax.text.terms import find_terms
from casejax.text.usage import Usage

_SAMPLE_BYTES, _LONGEST_POST_STEP = 8_000_000, 4
_POSTS_FOR_LANGUAGE, _CHARACTERS_FOR_LANGUAGE = 500, 500


def sample_posts(parts: Sequence[Path]) -> list[Post]:
    """All of a small corpus. Of a large one, a few megabytes from all over it."""
    every = -(-sum(part.stat().st_size for part in parts) // _SAMPLE_BYTES)
    post_step = min(every, _LONGEST_POST_STEP)
    return [post for part in parts[:: -(-every // post_step)] for post in read_part(part)[::post_step]]


def language_of(posts: list[Post]) -> str:
    spread = posts[:: -(-len(posts) // _POSTS_FOR_LANGUAGE)]
    return likeliest_language(post.text[:_CHARACTERS_FOR_LANGUAGE] for post in spread)


def never_scored(posts: list[Post], scored: list[Question], entities: Entities) -> list[Post]:
    """Those that will not be held out, and that hold no copy of a scored question."""
    posts = list(itertools.compress(posts, split_of(thread_hashes(posts), LARGEST_SHARE) == 0))
    if not (posts and scored):
        return posts
    texts = [entities.lexicon.tokens(post.text.replace("\n", " . ")) for post in posts]
    has_copy = ScoredQuestions(scored, entities.lexicon).copies_among(texts)[1]
    return list(itertools.compress(posts, ~has_copy))


def with_own_terms(entities: Entities, posts: list[Post], most: int, other_words: int = 0) -> Entities:
    """`other_words` is the size of the corpus that these posts are added to."""
    usage = Usage((post.text for post in posts), entities.language)
    return entities.with_terms(find_terms(usage, entities.lexicon, entities.language, most, other_words))
