"""Keys: what a cloze looks up. Each function gives [Q, K] numbers from a `Context`; zero is no key."""

import functools
import re
from collections.abc import Callable, Iterator

import numpy as np

from casejax.data.clozes import Context
from casejax.data.vocabulary import Vocabulary
from casejax.model.kinds import Kind

_WORD_BITS = 20
_LETTER_BITS, LONGEST_ACRONYM = 9, 4
_PART = re.compile(r"[^\W\d_]+[+#]*")


def _rarest(context: Context, rarity: np.ndarray, width: int, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The rarest different words of a class in each sentence, other than its tags."""
    sides, tags = context.sides[chosen], context.tags[chosen]
    ranks = rarity.take(sides.reshape(len(sides), 2 * sides.shape[-1]), mode="clip")
    for tag in rarity.take(tags[:, tags.any(0)] if tags.shape[1] > 1 else tags, mode="clip").T:
        ranks *= ranks != tag[:, None]
    # Rank zero is no word. Sorting makes repeats adjacent; once they are zeroed, a second sort puts the rarest last.
    ranks.sort()
    ranks[:, :-1] *= ranks[:, :-1] != ranks[:, 1:]
    ranks.sort()
    rarest = np.zeros((len(ranks), width), np.int32)
    rarest[:, : ranks.shape[1]] = context.vocabulary.by_rarity[ranks[:, : -width - 1 : -1]]
    return rarest


def tags_or_mentions(context: Context) -> np.ndarray:
    """The paper's context entities. For a post with no tags, the two rarest tags that it mentions."""
    untagged = (context.tags[:, 0] == 0) & (context.kinds == Kind.POST)
    if not untagged.any():
        return context.tags
    keys = np.pad(context.tags, ((0, 0), (0, max(2 - context.tags.shape[1], 0))))
    keys[untagged, :2] = _rarest(context, context.vocabulary.entity_rarity, 2, untagged)
    return keys


def entities(context: Context) -> np.ndarray:
    """What a cloze is counted under: its tags and the tags that its sentence mentions."""
    return np.hstack([context.tags, _rarest(context, context.vocabulary.entity_rarity, 10)])


def topics(context: Context) -> np.ndarray:
    return np.hstack([entities(context), keys_of(context, "parts")])


def telling(context: Context) -> np.ndarray:
    """Its tags, and the rarest words of its sentence, whether or not they are entities."""
    return np.hstack([context.tags, _rarest(context, context.vocabulary.telling_rarity, 10)])


def _from_head(find: Callable[[str, Vocabulary], Iterator[int]], width: int, context: Context) -> np.ndarray:
    heads = context.tags[:, 0]
    heads, places = np.unique(heads, return_inverse=True) if len(heads) > 1 else (heads, slice(None))
    found = [
        [*dict.fromkeys(find(context.spelling(head), context.vocabulary)), *[0] * width] for head in heads.tolist()
    ]
    return np.array([keys[:width] for keys in found], np.int32).reshape(-1, width)[places]


def parts_of(name: str, vocabulary: Vocabulary) -> list[str]:
    return [part for part in _PART.findall(name) if len(part) > 1 and part not in vocabulary.function_words]


def _known_parts(name: str, vocabulary: Vocabulary) -> Iterator[int]:
    """`google-maps-api-3` gives `google-maps`, the longest known name that it starts with, then each of its words."""
    stem = name
    while (stem := stem.rpartition("-")[0]) and stem not in vocabulary.numbers:
        pass
    for part in stem, *parts_of(name, vocabulary):
        if part != name and (number := vocabulary.numbers.get(part)):
            yield number


def _answers_inside(name: str, vocabulary: Vocabulary) -> Iterator[int]:
    answers, pattern = _answers_by_letters(vocabulary)
    letters = name.replace("-", "")[:64]
    for start in range(len(letters) - 1):
        for length in pattern.get(letters[start : start + 2], ()):
            if (word := answers.get(letters[start : start + length])) and vocabulary.words[word] != name:
                yield word


@functools.lru_cache(4)
def _answers_by_letters(vocabulary: Vocabulary) -> tuple[dict[str, int], dict[str, list[int]]]:
    """The answers without hyphens, and the lengths of those that start with each pair of letters."""
    answers = {vocabulary.words[word].replace("-", ""): word for word in vocabulary.answer_words.tolist()}
    lengths: dict[str, set[int]] = {}
    for letters in answers:
        lengths.setdefault(letters[:2], set()).add(len(letters))
    return answers, {start: sorted(found, reverse=True) for start, found in lengths.items()}


def letters_key(letters: str) -> int:
    return sum(ord(letter) % 2**_LETTER_BITS << _LETTER_BITS * place for place, letter in enumerate(reversed(letters)))


def acronyms(context: Context) -> np.ndarray:
    """The `letters_key` of each acronym of two to four letters that the words before the blank spell.

    A token such as `windows-identity` gives a letter for each of its parts.
    """
    words, places = np.unique(context.sides[:, 0, :LONGEST_ACRONYM], return_inverse=True)
    found = np.array([_initials_of(context.spelling(word)) for word in words.tolist()], np.int64).reshape(-1, 2)
    letters, sizes = found[places.reshape(-1, LONGEST_ACRONYM)].transpose(2, 0, 1)
    lengths = np.cumsum(sizes, axis=1)
    keys = np.cumsum(letters << _LETTER_BITS * np.minimum(lengths - sizes, LONGEST_ACRONYM), axis=1)
    return keys * ((sizes > 0) & (lengths >= 2) & (lengths <= LONGEST_ACRONYM))


@functools.lru_cache(2**17)
def _initials_of(token: str) -> tuple[int, int]:
    """Their `letters_key`, and their number."""
    letters = "".join(part[:1] for part in token.split("-"))
    return letters_key(letters[:LONGEST_ACRONYM]), len(letters)


def initials(context: Context) -> np.ndarray:
    """As `acronyms`, with one letter for each token. Runs of format 1 look these up."""
    words = context.sides[:, 0, :4]
    letters = context.vocabulary.initials.take(words, mode="clip") % 2**_LETTER_BITS
    return (np.cumsum(letters << _LETTER_BITS * np.arange(4), axis=1) * (letters > 0))[:, 1:]


def neighbors(context: Context) -> np.ndarray:
    """The token on each side of the blank, if it is an entity, as in a list of names."""
    words = context.sides[:, :, 0]
    return words * (context.vocabulary.entity_rarity.take(words, mode="clip") > 0)


def related(context: Context) -> np.ndarray:
    return context.vocabulary.related.take(context.tags[:, 0], axis=0, mode="clip")


def _word(offset: int, context: Context) -> np.ndarray:
    """One is added so that the sentence's edge, word zero, is a key too."""
    return np.minimum(context.sides[:, int(offset > 0), abs(offset) - 1, None], 2**_WORD_BITS - 2) + 1


def _pair(first: str, second: str, context: Context) -> np.ndarray:
    """The first key of one kind with that of another."""
    high = keys_of(context, first)[:, :1]
    return (high.astype(np.int64) << _WORD_BITS | keys_of(context, second)) * (high > 0)


NGRAMS: dict[str, Callable[[Context], np.ndarray]] = {
    "left": functools.partial(_word, -1),
    "right": functools.partial(_word, 1),
    "second-left": functools.partial(_word, -2),
    "second-right": functools.partial(_word, 2),
    "left2": functools.partial(_pair, "second-left", "left"),
    "right2": functools.partial(_pair, "right", "second-right"),
    "around": functools.partial(_pair, "left", "right"),
    "related-left": functools.partial(_pair, "related", "left"),
    "related-right": functools.partial(_pair, "related", "right"),
}
KEYS: dict[str, Callable[[Context], np.ndarray]] = {
    "tags": lambda context: context.tags,
    "context": tags_or_mentions,
    "entities": entities,
    "topics": topics,
    "telling": telling,
    "mentions": lambda context: _rarest(context, context.vocabulary.entity_rarity, 4),
    "words": lambda context: _rarest(context, context.vocabulary.content_rarity, 6),
    "answers": lambda context: _rarest(context, context.vocabulary.answer_rarity, 6),
    "parts": functools.partial(_from_head, _known_parts, 3),
    "inside": functools.partial(_from_head, _answers_inside, 4),
    "acronyms": acronyms,
    "initials": initials,
    "neighbors": neighbors,
    "related": related,
    **NGRAMS,
}


def keys_of(context: Context, kind: str) -> np.ndarray:
    """Channels and encoders share kinds of keys, so each kind is found once."""
    if kind not in context.keys:
        context.keys[kind] = KEYS[kind](context)
    return context.keys[kind]
