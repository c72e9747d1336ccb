"""Word vectors in the text formats of word2vec, fastText and GloVe."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from casejax.errors import InputError
from casejax.sources.files import read_lines


def _numbers(text: str, place: str) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(text.split(), np.float32)
    except ValueError as error:
        raise InputError(f"{place}: is not a word followed by numbers ({error!s:.80})") from None
    if not np.isfinite(vector).all():
        raise InputError(f"{place}: holds a number that is not finite")
    return vector


def read_vectors(path: Path | str, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Which of `words` the file has, and their vectors (zero for the rest).

    A word's exact spelling wins; failing that, the first line that has it in any case.
    """
    lines = ((number, line) for number, line in enumerate(read_lines(Path(path)), 1) if not line.isspace())
    top = list(itertools.islice(lines, 1))
    fields = top[0][1].split() if top else []
    promised, width = None, len(fields) - 1
    if len(fields) == 2 and all(field.isdecimal() and len(field) < 12 for field in fields):
        (promised, width), top = map(int, fields), []
    if width < 1:
        raise InputError(f"{path}: has no vectors: each line must be a word and its numbers, separated by spaces")

    wanted = {word.lower() for word in words}
    exact: dict[str, np.ndarray] = {}
    any_case: dict[str, np.ndarray] = {}
    count = 0
    for number, line in itertools.chain(top, lines):
        count += 1
        # Only ASCII white space separates: a word may be a no-break space. Some GloVe words hold plain spaces, too.
        word, _, rest = line.lstrip(" \t").replace("\t", " ").partition(" ")
        if rest.count(" ") < width - 1 or word.lower() in wanted:
            values = rest.split()
            if len(values) > width and not values[0].lstrip("-").replace(".", "", 1)[:1].isdecimal():
                continue
            vector = _numbers(rest, f"{path}, line {number}")
            if len(vector) != width:
                raise InputError(f"{path}, line {number}: has {len(vector)} numbers, not {width}; is it cut short?")
            exact.setdefault(word, vector)
            any_case.setdefault(word.lower(), vector)
    if promised is not None and count < promised:
        raise InputError(f"{path}: is cut short: its first line promises {promised:,} words, but it has {count:,}")

    found, vectors = np.zeros(len(words), bool), np.zeros((len(words), width), np.float32)
    for index, word in enumerate(words):
        if word.lower() in any_case:
            found[index], vectors[index] = True, exact.get(word, any_case[word.lower()])
    return found, vectors
