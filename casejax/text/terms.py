"""A corpus's own terms: what it says far more often than its language does, and in the places where names stand."""

import math
from collections import Counter
from collections.abc import Collection

from casejax.text.language import LOWEST_FREQUENCY, everyday_words, word_frequencies
from casejax.text.mentions import Lexicon, variants
from casejax.text.usage import Phrase, Usage

_FEWEST_POSTS, _FEWEST_POSTS_OF_PHRASE = 3, 4
_KEYNESS, _KEYNESS_OF_EVERYDAY_WORD = 1, 3
"""How many times as often as in the language at large a key word is used."""
_UNLISTED_FREQUENCY = LOWEST_FREQUENCY / 3
_COHESION = 0.1
"""The least share of the uses of a phrase's rarest word that are in that phrase."""
_SEEDS = 100
"""So many of the most distinctive key words show, with the tags, where names stand."""
_SURE_NAME_SCORE, _CREDIT_FOR_KEYNESS, _LEAST_NAME_SCORE = 0.45, 0.17, -0.25
"""A word's name score must reach max(sure - credit * log(keyness), least), unless it is a proper or coined name."""
_KEYNESS_OF_ADJECTIVE = 8
"""Enough for "malted" on a site about beer, and too much for "actual" anywhere."""
_ENOUGH_WORDS = 50_000
"""Less text repeats words and phrases by chance or by template, and has too few neighbours to tell what is a name."""
_DOUBT = 1.0
"""Subtracted from a phrase's summed log odds before averaging, so that a rare phrase needs stronger evidence."""


def find_terms(usage: Usage, lexicon: Lexicon, language: str, most: int, other_words: int = 0) -> list[str]:
    """The `most` terms that are in most posts, as they are usually spelt. None is a name in `lexicon`.

    `other_words` is the size of any earlier text of the corpus, in which they were no terms.
    """
    frequencies, everyday = word_frequencies(language), set(everyday_words(language))
    common = [phrase for phrase, posts in usage.posts.items() if posts >= _FEWEST_POSTS]
    users = usage.users - frequencies.keys()
    size = usage.size + other_words
    if size < _ENOUGH_WORDS:
        common = [phrase for phrase in common if everyday.isdisjoint(phrase)]
    words = [phrase[0] for phrase in common if len(phrase) == 1]
    keyness = {word: usage.uses[word,] / (size * frequencies.get(word, _UNLISTED_FREQUENCY)) for word in words}
    least_keyness = dict.fromkeys(everyday, _KEYNESS_OF_EVERYDAY_WORD)
    key_words = {word for word in words if keyness[word] >= least_keyness.get(word, _KEYNESS)} - usage.function_words
    distinctive = sorted(key_words - everyday, key=lambda word: (-usage.uses[word,] * math.log(keyness[word]), word))
    seeds = distinctive[: min(_SEEDS, len(distinctive) // 2)]
    seeds += [word for word in words if word in lexicon.spellings]
    name_scores = _name_scores(usage, {(word,) for word in seeds}, {(word,) for word in everyday})
    proper = _proper_names(usage, everyday)

    def is_word_term(word: str) -> bool:
        needed = max(_SURE_NAME_SCORE - _CREDIT_FOR_KEYNESS * math.log(keyness[word]), _LEAST_NAME_SCORE)
        if language == "en" and word.endswith("ly"):  # probably an adverb, so keyness earns no credit
            needed = _SURE_NAME_SCORE
        is_coined = usage.size < _ENOUGH_WORDS and word not in frequencies
        is_like_a_name = word in key_words and (name_scores[word,] >= needed or is_coined)
        if language == "en" and keyness[word] < _KEYNESS_OF_ADJECTIVE and _is_english_adjective(word, usage):
            is_like_a_name = False
        return word not in users and (is_like_a_name or (word,) in proper)

    def is_phrase_term(phrase: Phrase) -> bool:
        shares = {word: usage.uses[phrase] / usage.uses[word,] for word in phrase}
        if phrase in proper:
            return max(shares.values()) >= 1 / 2
        if usage.size < _ENOUGH_WORDS or usage.posts[phrase] < _FEWEST_POSTS_OF_PHRASE or key_words.isdisjoint(phrase):
            return False
        if max(shares.values()) >= 1 / 2 and name_scores[phrase] >= _SURE_NAME_SCORE:
            return True
        # The "room" of "room temperature" is no key word, but it is seldom found anywhere else.
        is_fixed = all(word in key_words or share >= 1 / 3 for word, share in shares.items())
        return is_fixed and max(shares.values()) >= _COHESION and name_scores[phrase] >= _LEAST_NAME_SCORE

    phrases = {phrase for phrase in common if len(phrase) > 1 and is_phrase_term(phrase)}
    alone = _uses_outside_names(usage, lexicon, phrases & proper)
    found = [*phrases, *((word,) for word in words if alone[word,] >= _FEWEST_POSTS and is_word_term(word))]
    terms, taken = [], set(lexicon.spellings)
    for phrase in sorted(found, key=lambda phrase: (-usage.posts[phrase], phrase)):
        # Of "hops" and "hop", or "Wi-Fi" and "WiFi", the commoner stands for both.
        name = "-".join(phrase)
        if taken.isdisjoint([name, name.replace("-", "")]):
            taken.update([name, *variants(name)])
            terms.append(" ".join(usage.spellings.get(phrase, phrase)))
    return terms[:most]


def _is_english_adjective(word: str, usage: Usage) -> bool:
    """It mostly stands before a content word. So does the noun in "coffee machine", but that has a plural."""
    frequencies = word_frequencies("en")
    has_plural = f"{word}s" in frequencies or f"{word}es" in frequencies
    return not has_plural and usage.as_modifier[word,] >= 2 / 3 * usage.uses[word,]


def _proper_names(usage: Usage, everyday: set[str]) -> set[Phrase]:
    """What mostly has capitals inside a sentence. In German that is every noun, so everyday words do not count."""
    return {
        phrase
        for phrase, count in usage.capitalised.items()
        if count >= max(usage.uses[phrase] / 2, _FEWEST_POSTS)
        and not everyday.issuperset(phrase)
        and phrase[-1] not in usage.function_words
    }


def _uses_outside_names(usage: Usage, lexicon: Lexicon, proper: set[Phrase]) -> Counter[Phrase]:
    """Where "Raspberry Pi" is a tag, it is no use of "raspberry". Nor is "Sierra Nevada" one of "Sierra"."""
    in_tags: Counter[Phrase] = Counter()
    opening_names: Counter[Phrase] = Counter()
    closing_names: Counter[Phrase] = Counter()
    for phrase, count in usage.uses.items():
        if len(phrase) > 1 and "-".join(phrase) in lexicon.spellings:
            in_tags.update({(word,): count for word in phrase})
        if len(phrase) == 2 and phrase in proper:
            opening_names[phrase[:1]] += count
            closing_names[phrase[1:]] += count
    # One use may be of all three sorts, so only the largest count comes off.
    return usage.uses - (in_tags | opening_names | closing_names)


def _name_scores(usage: Usage, names: Collection[Phrase], others: Collection[Phrase]) -> dict[Phrase, float]:
    """Naive Bayes, averaged over each phrase's uses: the log odds that its neighbours are those of `names`.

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
    scores = dict.fromkeys(usage.uses, -_DOUBT)
    for (phrase, before, after), count in usage.frames.items():
        scores[phrase] += count * (log_odds.get((0, before), 0) + log_odds.get((1, after), 0))
    return {phrase: score / usage.uses[phrase] for phrase, score in scores.items()}
