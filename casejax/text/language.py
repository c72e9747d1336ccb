"""A corpus's language, and how often each word is used in it at large, by the wordfreq library."""

import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from casejax.errors import InputError
from casejax.text.tokens import tokenize

FUNCTION_WORDS, EVERYDAY_WORDS = 150, 1000
"""So many of a language's commonest words count as function words, and so many as everyday words."""
LOWEST_FREQUENCY = 1e-6
"""The lists end here."""
_WORDS_TO_TELL = 300


@functools.cache
def word_frequencies(language: str) -> dict[str, float]:
    """Each word's share of ordinary text, commonest first. Words are split as ours are: "doesn't" gives "doesn"."""
    import wordfreq

    if language not in (known := wordfreq.available_languages("small")):
        raise InputError(f"data.language is {language!r}; the languages are {', '.join(sorted(known))}")
    frequencies: dict[str, float] = defaultdict(float)
    for word, frequency in wordfreq.get_frequency_dict(language, "small").items():
        for spelling in _before_case_folding(word, language):
            for token in [spelling] if spelling.isalpha() else tokenize(spelling):
                frequencies[token] += frequency
    commonest_first = sorted(frequencies, key=frequencies.__getitem__, reverse=True)
    return {word: frequencies[word] for word in commonest_first if not word[0].isdigit()}


def _before_case_folding(word: str, language: str) -> list[str]:
    """wordfreq folds case where we only lower it, and so loses the Greek final sigma and the German sharp s."""
    if language == "el":
        return [re.sub("\u03c3$", "\u03c2", word)]
    return [word, word.replace("ss", "\u00df")] if language == "de" and "ss" in word else [word]


def everyday_words(language: str) -> list[str]:
    """Commonest first, so the function words lead."""
    return list(itertools.islice(word_frequencies(language), EVERYDAY_WORDS))


def likeliest_language(texts: Iterable[str]) -> str:
    """The one under whose word frequencies the texts' commonest words are likeliest. English wins a tie."""
    import wordfreq

    counts = Counter(word for text in texts for word in tokenize(text) if word.isalpha())
    commonest = dict(counts.most_common(_WORDS_TO_TELL))

    def log_likelihood(language: str) -> float:
        # Band n lists the words whose frequency is 10 ** (-n / 100).
        bands = wordfreq.get_frequency_list(language, "small")
        return sum(
            commonest[word] * (-math.log10(LOWEST_FREQUENCY) - number / 100)
            for number, band in enumerate(bands)
            for word in commonest.keys() & band
        )

    return max(["en", *sorted(wordfreq.available_languages("small"))], key=log_likelihood)
