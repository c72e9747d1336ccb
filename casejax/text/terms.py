"""A corpus's own terms: what it says far more often than its language does, and in the places where names stand."""

import math
from collections import Counter
from collections.abc import Collection

from casejax.text.language import LOWEST_FREQUENCY, everyday_words, word_frequencies
from casejax.text.mentions import Lexicon, variants
from casejax.text.usage import Phrase, Usage

_FEWEST_POSTS, _FEWEST_POSTS_OF_PHRASE = 3, 4
_KEYNESS, _KEYNESS_OF_EVERYDAY_WORD = 2, 4
"""How many times as often as in the language at large a key word is used."""
_UNLISTED_FREQUENCY = LOWEST_FREQUENCY / 3
_COHESION = 0.1
"""The least share of the uses of a phrase's rarest word that are in that phrase."""
_SEEDS = 100
"""So many of the most telling key words show, with the tags, where names stand."""
_SURE_NAME_SCORE, _LEAST_NAME_SCORE, _CREDIT_FOR_KEYNESS = 0.55, 0.0, 0.15
"""A term needs the first score, less the credit times its log keyness, and never less than the second."""


def find_terms(usage: Usage, lexicon: Lexicon, language: str, most: int, other_words: int = 0) -> list[str]:
    """The `most` terms that are in most posts, as they are usually spelt. None is a name in `lexicon`.

    `other_words` is the size of any earlier text of the corpus, in which they were no terms.
    """
    frequencies, everyday = word_frequencies(language), set(everyday_words(language))
    alone = _uses_outside_names(usage, lexicon)
    common = [phrase for phrase, posts in usage.posts.items() if posts >= _FEWEST_POSTS]
    words = [phrase[0] for phrase in common if len(phrase) == 1]
    size = usage.size + other_words
    keyness = {word: usage.uses[word,] / (size * frequencies.get(word, _UNLISTED_FREQUENCY)) for word in words}
    key_words = {
        word
        for word in words
        if keyness[word] >= (_KEYNESS_OF_EVERYDAY_WORD if word in everyday else _KEYNESS)
        and word not in usage.function_words
    }
    seeds = sorted(key_words, key=lambda word: (-usage.uses[word,] * math.log(keyness[word]), word))[:_SEEDS]
    seeds += [word for word in words if word in lexicon.spellings]
    name_scores = _name_scores(usage, {(word,) for word in seeds}, {(word,) for word in everyday - key_words})

    def is_term(phrase: Phrase) -> bool:
        if key_words.isdisjoint(phrase):
            return False
        uses, credit = usage.uses[phrase], _CREDIT_FOR_KEYNESS * math.log(max(keyness[word] for word in phrase))
        if name_scores[phrase] / uses < max(_SURE_NAME_SCORE - credit, _LEAST_NAME_SCORE):
            return False
        if len(phrase) == 1:
            return alone[phrase] >= max(uses / 4, _FEWEST_POSTS)
        # The "room" of "room temperature" is no key word, but it is seldom found anywhere else.
        return (
            usage.posts[phrase] >= _FEWEST_POSTS_OF_PHRASE
            and uses >= _COHESION * min(usage.uses[word,] for word in phrase)
            and all(word in key_words or uses >= usage.uses[word,] / 3 for word in phrase)
        )

    terms, taken = [], set(lexicon.spellings)
    for phrase in sorted(filter(is_term, common), key=lambda phrase: (-usage.posts[phrase], phrase)):
        # Of "hops" and "hop", or "Wi-Fi" and "WiFi", the commoner stands for both.
        name = "-".join(phrase)
        if taken.isdisjoint([name, name.replace("-", "")]):
            taken.update([name, *variants(name)])
            terms.append(phrase)
    return usage.spellings(terms[:most])


def _uses_outside_names(usage: Usage, lexicon: Lexicon) -> Counter[Phrase]:
    """Where "Raspberry Pi" is a tag, it is no use of "raspberry"."""
    uses = usage.uses.copy()
    for phrase, count in usage.uses.items():
        if len(phrase) > 1 and "-".join(phrase) in lexicon.spellings:
            uses.subtract({(word,): count for word in phrase})
    return uses


def _name_scores(usage: Usage, names: Collection[Phrase], others: Collection[Phrase]) -> dict[Phrase, float]:
    """Naive Bayes, summed over each phrase's uses: the log odds that its neighbours are those of `names`.

    A name follows "the" and "of", where a verb follows "can" and an adverb "is". This needs no tagger for the language.
    """
    beside_names: Counter[tuple[int, str]] = Counter()
    beside_others: Counter[tuple[int, str]] = Counter()
    for (phrase, before, after), count in usage.frames.items():
        if phrase in names or phrase in others:
            beside = beside_names if phrase in names else beside_others
            beside[0, before] += count
            beside[1, after] += count
    prior = (beside_names.total() + 1) / (beside_others.total() + 1)
    log_odds = {
        neighbor: math.log((beside_names[neighbor] + prior) / (beside_others[neighbor] + 1) / prior)
        for neighbor in beside_names + beside_others
    }
    scores = dict.fromkeys(usage.uses, 0.0)
    for (phrase, before, after), count in usage.frames.items():
        scores[phrase] += count * (log_odds.get((0, before), 0) + log_odds.get((1, after), 0))
    return scores
