"""`casejax neighbors`."""

import argparse
import unicodedata
from pathlib import Path

import numpy as np

from casejax.api import load
from casejax.cli.printing import percent, print_json, print_table
from casejax.data.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.evaluation.embeddings import chance_of_same_type, same_type
from casejax.sources.shapes import Shape
from casejax.sources.tables import read_rows
from casejax.support.fetching import input_file
from casejax.support.progress import log


def main(arguments: argparse.Namespace) -> None:
    if (arguments.text is None) == (not arguments.types):
        raise InputError("give either an entity or --types FILE")
    model = load(arguments.run)
    if arguments.types:
        vectors = np.asarray(model.embeddings)
        _print_type_accuracy(vectors, *_read_types(input_file(arguments.types), model.vocabulary), arguments.json)
        return
    neighbors = model.neighbors(arguments.text, arguments.top_k)
    if arguments.json:
        print_json([neighbor._asdict() for neighbor in neighbors])
    else:
        print_table((f"near {arguments.text}", "cosine"), [(name, f"{cosine:.3f}") for name, cosine in neighbors])


def _read_types(path: Path, vocabulary: Vocabulary) -> tuple[dict[int, str], list[str]]:
    """The type of each answer that the table names, and the entities that are not answers."""
    types: dict[int, str] = {}
    spellings: dict[str, str] = {}
    unknown = []
    for line, (entity, kind) in read_rows(path, Shape.of("entity", "type")):
        if not (entity and kind):
            raise InputError(f"{path}, line {line}: needs both an entity and a type")
        kind = spellings.setdefault(" ".join(unicodedata.normalize("NFKC", kind).casefold().rstrip(".").split()), kind)
        if (place := vocabulary.answer(entity)) < 0:
            unknown.append(entity)
        elif types.setdefault(place, kind) != kind:
            raise InputError(f"{path}, line {line}: {entity!r} already has the type {types[place]!r}: keep one")
    if len(types) < 2:
        raise InputError(f"{path}: needs two or more entities that are among the run's answers, and has {len(types)}")
    return dict(sorted(types.items())), unknown


def _print_type_accuracy(vectors: np.ndarray, types: dict[int, str], unknown: list[str], as_json: bool) -> None:
    kinds = np.array(list(types.values()))
    right, chance = same_type(vectors[list(types)], kinds), chance_of_same_type(kinds)

    def score(hits: np.ndarray) -> dict[str, float]:
        return {"entities": len(hits), "accuracy": float(hits.mean())}

    by_type = {kind: score(right[kinds == kind]) for kind in sorted(set(types.values()))}
    if unknown:
        log.info("entities left out, as they are not answers: %d, such as %r", len(unknown), unknown[0])
    if as_json:
        print_json(score(right) | {"chance": chance, "types": by_type, "left_out": unknown})
        return
    scores = [*by_type.items(), ("all types", score(right))]
    rows = [(name, f"{each['entities']:,}", percent(each["accuracy"])) for name, each in scores]
    print_table(("type", "entities", "accuracy"), [*rows, ("by chance", "", percent(chance))])
