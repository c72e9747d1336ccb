"""From casejax's words to a checkpoint's word pieces."""

import functools
import json
import re
from pathlib import Path

from casejax.data.vocabulary import SPECIAL, UNKNOWN
from casejax.errors import InputError
from casejax.pretrained.hub import EXAMPLE, library, read_json

_JOINING_HYPHEN = re.compile(r"(?<=[^\s-])-(?=[^\s-])")
_MARKS = "[CLS]", "[SEP]", "[MASK]", "[UNK]"


class Splitter:
    """Reads a tokenizer.json. `pieces(word)` is never empty."""

    def __init__(self, path: Path) -> None:
        tokenizers, stored = library("tokenizers"), read_json(path)
        numbers = stored.get("model", {}).get("vocab")
        if not isinstance(numbers, dict) or not all(mark in numbers for mark in _MARKS):
            raise InputError(
                f"{path} is not a WordPiece tokenizer with {', '.join(_MARKS)}: choose a model such as {EXAMPLE}"
            )
        self.opening, self.closing, self.mask, self.unknown = (numbers[mark] for mark in _MARKS)
        try:
            # Some files ask for every text to be padded to one length.
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(stored | {"padding": None, "truncation": None}))
            # From version 1, a tokenizer must be compiled before it encodes.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # the library raises no narrower type
            raise InputError(f"{path} is damaged ({error}): download or save it again") from error
        self.pieces = functools.lru_cache(2**18)(self._split)

    def _split(self, word: str) -> tuple[int, ...]:
        if word == SPECIAL[UNKNOWN]:
            return (self.unknown,)
        # The encoder has read "ruby on rails" far more often than "ruby-on-rails", and it takes fewer pieces.
        ids = self._tokenizer.encode(_JOINING_HYPHEN.sub(" ", word), add_special_tokens=False).ids
        return tuple(ids) or (self.unknown,)
