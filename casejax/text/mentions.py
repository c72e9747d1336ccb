"""Entity mentions: the longest run of words that spells an entity or one of its synonyms."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from casejax.text.tokens import (
    BREAKS,
    FIRST_RULES,
    NEWEST_RULES,
    PUNCTUATION,
    normalize,
    slug,
    split_tokens,
    without_addresses,
)

_SHORTEST_VARIANT = 4
_INNER_DOT = re.compile(r"(?<=[^\W\d])\.(?=[^\W\d])")
# What stands before one of these is a name, even if it is a single letter or the last of several words.
_SUFFIXES = frozenset(
    {"aware", "backed", "based", "centric", "compatible", "compliant", "driven", "enabled", "free", "friendly"}
    | {"generated", "hosted", "like", "managed", "only", "oriented", "powered", "related", "specific", "style"}
)
_DOTLESS_I = "\u0131"
_MOST_PARTS = 8


class Lexicon:
    """Finds mentions. `spellings` maps hyphen-joined words to the entity that they spell."""

    def __init__(self, spellings: dict[str, str], rules: int = NEWEST_RULES, everyday: Collection[str] = ()) -> None:
        self.spellings, self.rules, self.everyday = spellings, rules, frozenset(everyday)
        self._openings: set[str] = set()
        for spelling in spellings:
            while (spelling := spelling.rpartition("-")[0]) and spelling not in self._openings:
                self._openings.add(spelling)

    def tokens(self, text: str) -> list[str]:
        """The tokens of `text`, with each mention as one token: its entity."""
        words = self._words(text)
        spellings, openings = self.spellings, self._openings
        tokens, resume = [], 0
        for stop, run in enumerate(words, 1):
            if stop <= resume or run in BREAKS:
                continue
            if run in spellings:
                token = spellings[run]
            elif "-" in run:
                token = spellings.get(run.replace("-", ""), run)
            else:
                token = run
            while run in openings and stop < len(words):
                run = f"{run}-{words[stop]}"
                stop += 1
                if run in spellings:
                    token, resume = spellings[run], stop
            tokens.append(token)
        return tokens

    def _words(self, text: str) -> list[str]:
        words = []
        for run in normalize(text, self.rules).split():
            # The first two cases are nearly all of any text, and are quicker without the pattern.
            if run.isalnum() or run in PUNCTUATION:
                words.append(run)
            elif run[-1] in PUNCTUATION and (word := run[:-1]).isalnum():
                words.append(word)
                words.append(run[-1])
            elif self.rules == FIRST_RULES or run in self.spellings:
                words += split_tokens(run)
            elif "-" not in run:
                words += split_tokens(without_addresses(run))
            else:
                for word in split_tokens(without_addresses(run)):
                    words += self._split_compound(word, text)
        return words

    def _split_compound(self, word: str, text: str) -> list[str]:
        """The parts of "python-based" or "Docker-Container", which hold an entity but are none.

        In lower case, `nvidia-docker` is a name of its own and stays whole. That is how QUASAR-S writes entities.
        """
        stem, _, last = word.rpartition("-")
        was_lower_case = word in text
        if not stem or (was_lower_case and last not in _SUFFIXES):
            return [word]
        parts = word.split("-")
        if len(parts) > _MOST_PARTS or word in self.spellings or "".join(parts) in self.spellings:
            return [word]
        if last in _SUFFIXES:
            return [*self._split_compound(stem, text), last]
        return parts if self._holds_entity(parts) else [word]

    def _holds_entity(self, parts: list[str]) -> bool:
        for start, name in enumerate(parts):
            # The letter of "X-axis" and the verb of "Follow-up" are no mentions.
            if name in self.spellings and len(name) > 1 and name not in self.everyday:
                return True
            for part in parts[start + 1 :]:
                if name not in self._openings:
                    break
                name = f"{name}-{part}"
                if name in self.spellings:
                    return True
        return False

    def entity(self, name: str) -> str:
        """The entity that a tag or an answer names; its own slug if it names none."""
        if entity := self.spellings.get(name):
            return entity
        name = slug(name, self.rules)
        return self.spellings.get(name) or self.spellings.get(name.replace("-", ""), name)


def build_lexicon(
    candidates: Collection[str], tags: Collection[str], synonyms: Mapping[str, str], everyday: frozenset[str]
) -> Lexicon:
    """A lexicon from slugs. A candidate outranks a synonym, which outranks a tag, which outranks a variant."""
    exact = {tag: tag for tag in sorted(tags)}
    exact |= {alias: tag for alias, tag in synonyms.items() if alias not in everyday}
    # "for each" and "set up" are ordinary prose far more often than they are tags.
    exact = {name: tag for name, tag in exact.items() if not everyday.issuperset(name.split("-"))}
    exact |= {candidate: candidate for candidate in candidates}

    meanings = defaultdict(set)
    for candidate in candidates:
        for variant in variants(candidate):
            if len(variant) >= _SHORTEST_VARIANT and variant not in everyday:
                meanings[variant].add(candidate)
    unambiguous = {variant: found.pop() for variant, found in meanings.items() if len(found) == 1}
    return Lexicon(unambiguous | exact, everyday=everyday)


def variants(name: str) -> Iterator[str]:
    """Other ways to write a name: NodeJS and Node JS for `node.js`, Turkish capitals, and the other number."""
    yield from (_INNER_DOT.sub("", name), _INNER_DOT.sub("-", name))
    if name.endswith("js") and name[-3:-2].isalpha():
        yield from (f"{name[:-2]}.js", f"{name[:-2]}-js")
    if name.startswith("i") and not name.isascii():
        yield f"{_DOTLESS_I}{name[1:]}"
    if _DOTLESS_I in name:
        # Its capital is the plain I, which is lowered to a dotted i.
        yield from (name[0].replace(_DOTLESS_I, "i") + name[1:], name.replace(_DOTLESS_I, "i"))
    for form in (name, name.replace("-", "")):
        yield form
        if len(form) < 3 or not form[-1].isalpha():
            continue
        if form.endswith("ies"):
            yield f"{form[:-3]}y"
        elif form.endswith(("sses", "xes", "ches", "shes")):
            yield from (form[:-2], form[:-1])
        elif form.endswith(("ss", "x", "ch", "sh")):
            yield f"{form}es"
        elif form.endswith("s"):
            yield form[:-1]
        elif form.endswith("y") and form[-2] not in "aeiou":
            yield f"{form[:-1]}ies"
        else:
            yield f"{form}s"
