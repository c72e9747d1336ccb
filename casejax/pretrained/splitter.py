"""From casejax's words to a checkpoint's word pieces."""

import functools
import json
import re
from pathlib import Path
from typing import Any, ClassVar

from casejax.data.vocabulary import SPECIAL, UNKNOWN
from casejax.errors import InputError
from casejax.pretrained.hub import EXAMPLE, library, read_json
from casejax.text.tokens import PUNCTUATION

_JOINING_HYPHEN = re.compile(r"(?<=[^\s-])-(?=[^\s-])")
_BERT_MARKS = "[CLS]", "[SEP]", "[MASK]", "[UNK]"
_SPACE = "Ġ"
"""How a byte-level vocabulary writes a space."""


class Splitter:
    """Reads the tokenizer.json of a WordPiece model. `pieces(word)` is never empty."""

    kind: ClassVar[str] = "WordPiece"
    marks: ClassVar[tuple[tuple[str, ...], ...]] = (_BERT_MARKS,)
    """The ways in which the opening, closing, mask and unknown pieces may be named."""
    before_word: ClassVar[str] = ""

    def __init__(self, path: Path) -> None:
        tokenizers, stored = library("tokenizers"), read_json(path)
        try:
            self.numbers = _piece_numbers(stored)
            marks = next(marks for marks in self.marks if all(mark in self.numbers for mark in marks))
        except KeyError, TypeError, StopIteration:
            wanted = " or ".join(" ".join(marks) for marks in self.marks)
            raise InputError(
                f"model.encoder: its tokenizer is not a {self.kind} tokenizer with {wanted}: "
                f"choose a model such as {EXAMPLE}"
            ) from None
        self.opening, self.closing, self.mask, self.unknown = (self.numbers[mark] for mark in marks)
        try:
            # Some files ask for every text to be padded to one length.
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(stored | {"padding": None, "truncation": None}))
            # From version 1, a tokenizer must be compiled before it encodes.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # the library raises no narrower type
            raise InputError(f"model.encoder: its tokenizer is damaged ({error}): download or save it again") from error
        self.pieces = functools.lru_cache(2**18)(self._split)

    def _split(self, word: str) -> tuple[int, ...]:
        if word == SPECIAL[UNKNOWN]:
            return (self.unknown,)
        # The encoder has read "ruby on rails" far more often than "ruby-on-rails", and it takes fewer pieces.
        text = word if word in PUNCTUATION else self.before_word + _JOINING_HYPHEN.sub(" ", word)
        return tuple(self._tokenizer.encode(text, add_special_tokens=False).ids) or (self.unknown,)

    def spellings(self, name: str) -> list[list[tuple[int, ...]]]:
        """For each word of a hyphen-joined name, the pieces of its usual casings: those that take the fewest."""
        words = []
        for word in _JOINING_HYPHEN.split(name):
            casings = {word, word.capitalize(), word.upper(), *self._casings.get(word, ())}
            spellings = sorted({self.pieces(casing) for casing in casings})
            fewest = min(map(len, spellings))
            words.append([pieces for pieces in spellings if len(pieces) == fewest])
        return words

    @functools.cached_property
    def _casings(self) -> dict[str, list[str]]:
        """The vocabulary's own spellings, such as "JavaScript", by their lower case."""
        casings: dict[str, list[str]] = {}
        for piece in self.numbers:
            word = piece.removeprefix(_SPACE)
            casings.setdefault(word.lower(), []).append(word)
        return casings


class ByteSplitter(Splitter):
    """For byte-level BPE, in which a word's first piece holds the space before it.

    The mask stands for such a piece, so no space goes before it.
    """

    kind = "BPE"
    marks = _BERT_MARKS, ("<s>", "</s>", "<mask>", "<unk>")
    before_word = " "


def _piece_numbers(tokenizer: dict[str, Any]) -> dict[str, int]:
    added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens", ())}
    return added | tokenizer["model"]["vocab"]
