"""How a corpus uses each word and short phrase: how often, between which words, and in what spelling."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from casejax.text.language import FUNCTION_WORDS, everyday_words
from casejax.text.tokens import ABBREVIATIONS, PUNCTUATION, SENTENCE_ENDS, normalize, split_tokens, without_addresses

type Phrase = tuple[str, ...]
"""One content word or more, in a row."""

CONTENT_WORD, OTHER_TOKEN = "<content word>", "<other token>"
_LONGEST_PHRASE, _LONGEST_WORD = 3, 40
_ADDRESSED = re.compile(r"@(?<!\S@)([\w-]+)")
_TEX = re.compile(r"\$\$[^$]++\$\$|\$(?=\S)[^$\n]++(?<=\S)\$(?!\w)|\\[A-Za-z]\w*")
"""A formula between dollar signs, or a lone command. It counts as a number does. "$5 or $10" is no formula."""
_SHORTHAND = ABBREVIATIONS | {"etc", "et", "al", "a.k.a"}


class Usage:
    def __init__(self, texts: Iterable[str], language: str) -> None:
        self.function_words = frozenset(everyday_words(language)[:FUNCTION_WORDS])
        self.size = 0
        """The number of words."""
        self.uses: Counter[Phrase] = Counter()
        self.posts: Counter[Phrase] = Counter()
        self.frames: Counter[tuple[Phrase, str, str]] = Counter()
        """Counts of (phrase, left, right). A side is a function word, punctuation, CONTENT_WORD or OTHER_TOKEN."""
        self.users: set[str] = set()
        """The names that follow an @."""
        self._written: Counter[Phrase] = Counter()
        self._lower = functools.cache(normalize)
        for text in texts:
            self.users.update(map(normalize, _ADDRESSED.findall(text)))
            runs = _ADDRESSED.sub(",", _TEX.sub(" 0 ", text)).replace("\n", " . ").split()
            self._count(split_tokens(" ".join(map(without_addresses, runs))))

    def _count(self, tokens: list[str]) -> None:
        tokens = [".", *tokens, "."]
        lower, classes = self._lowered(tokens), list(self._classes(tokens))
        phrases = []
        for start in range(1, len(tokens)):
            for stop in range(start + 1, start + _LONGEST_PHRASE + 1):
                if classes[stop - 1] is not CONTENT_WORD:
                    break
                phrases.append(phrase := lower[start:stop])
                self.frames[phrase, classes[start - 1], classes[stop]] += 1
                if tokens[start - 1] not in SENTENCE_ENDS:
                    self._written[tuple(tokens[start:stop])] += 1
        self.size += sum(token not in PUNCTUATION for token in tokens)
        self.uses.update(phrases)
        self.posts.update(set(phrases))

    def _classes(self, tokens: list[str]) -> Iterator[str]:
        for before, token in zip([".", *tokens], tokens, strict=False):
            # Inside a sentence, its capital makes "New" part of a name.
            word = self._lower(token) if before in SENTENCE_ENDS or len(token) == 1 else token
            if word in self.function_words or word in PUNCTUATION:
                yield word
            else:
                yield CONTENT_WORD if _is_word(token) else OTHER_TOKEN

    @functools.cached_property
    def spellings(self) -> dict[Phrase, Phrase]:
        """How each phrase is most often written, other than at the start of a sentence."""
        return {self._lowered(written): written for written, _ in reversed(self._written.most_common())}

    @functools.cached_property
    def capitalised(self) -> Counter[Phrase]:
        """The uses, other than at the start of a sentence, in which each word has a capital."""
        counts: Counter[Phrase] = Counter()
        for written, count in self._written.items():
            if all(word != word.lower() for word in written):
                counts[self._lowered(written)] += count
        return counts

    @functools.cached_property
    def as_modifier(self) -> Counter[Phrase]:
        """The uses that a content word follows."""
        counts: Counter[Phrase] = Counter()
        for (phrase, _, after), count in self.frames.items():
            if after is CONTENT_WORD:
                counts[phrase] += count
        return counts

    def _lowered(self, words: Iterable[str]) -> Phrase:
        return tuple(map(self._lower, words))


def _is_word(token: str) -> bool:
    """Not a number or a quantity, as 500ml is; nor a single letter."""
    return 1 < len(token) <= _LONGEST_WORD and token.lstrip(".")[:1].isalpha() and token not in _SHORTHAND
