"""Entity mentions: the longest run of words that spells an entity or one of its synonyms."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from casejax.text.everyday import EVERYDAY_WORDS
from casejax.text.tokens import BREAKS, slug, tokenize

_SHORTEST_VARIANT = 4


class Lexicon:
    """Finds mentions. `spellings` maps hyphen-joined words to the entity that they spell."""

    def __init__(self, spellings: dict[str, str]) -> None:
        self.spellings = spellings
        self._openings: set[str] = set()
        for spelling in spellings:
            while (spelling := spelling.rpartition("-")[0]) and spelling not in self._openings:
                self._openings.add(spelling)

    def tokens(self, text: str) -> list[str]:
        """The tokens of `text`, with each mention as one token: its entity."""
        words = tokenize(text)
        spelt, openings = self.spellings.get, self._openings
        tokens, resume = [], 0
        for stop, run in enumerate(words, 1):
            if stop <= resume or run in BREAKS:
                continue
            token = spelt(run) or (spelt(run.replace("-", ""), run) if "-" in run else run)
            while run in openings and stop < len(words):
                run = f"{run}-{words[stop]}"
                stop += 1
                if entity := spelt(run):
                    token, resume = entity, stop
            tokens.append(token)
        return tokens

    def entity(self, name: str) -> str:
        """The entity that a tag or an answer names; its own slug if it names none."""
        if entity := self.spellings.get(name):
            return entity
        name = slug(name)
        return self.spellings.get(name) or self.spellings.get(name.replace("-", ""), name)


def build_lexicon(candidates: Collection[str], tags: Collection[str], synonyms: Mapping[str, str]) -> Lexicon:
    """A lexicon from slugs. A candidate outranks a synonym, which outranks a tag, which outranks a variant."""
    exact = {tag: tag for tag in sorted(tags)}
    exact |= {alias: tag for alias, tag in synonyms.items() if alias not in EVERYDAY_WORDS}
    # "for each" and "set up" are ordinary prose far more often than they are tags.
    exact = {name: tag for name, tag in exact.items() if not EVERYDAY_WORDS.issuperset(name.split("-"))}
    exact |= {candidate: candidate for candidate in candidates}

    meanings = defaultdict(set)
    for candidate in candidates:
        for variant in _variants(candidate):
            if len(variant) >= _SHORTEST_VARIANT and variant not in EVERYDAY_WORDS:
                meanings[variant].add(candidate)
    return Lexicon({variant: found.pop() for variant, found in meanings.items() if len(found) == 1} | exact)


def _variants(name: str) -> Iterator[str]:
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
