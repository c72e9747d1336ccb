"""`casejax neighbors`."""

import argparse
import difflib
import unicodedata
from pathlib import Path

import numpy as np

from casejax.cli.printing import percent, print_json, print_table
from casejax.data.vocabulary import Vocabulary
from casejax.errors import InputError
from casejax.evaluation.embeddings import chance_of_same_type, nearest, same_type
from casejax.inference.loading import load_weights
from casejax.run.folder import RunFolder
from casejax.sources.shapes import Shape
from casejax.sources.tables import read_rows
from casejax.support.progress import log


def main(arguments: argparse.Namespace) -> None:
    if (arguments.text is None) == (arguments.types is None):
        raise InputError("give either an entity or --types FILE")
    if arguments.top_k < 1:
        raise InputError(f"--top-k is {arguments.top_k}: it must be 1 or more")
    run = RunFolder(arguments.run)
    vocabulary, _, params = load_weights(run)
    if params.output is None:
        raise InputError(f"{run.path} is a {run.description().config.model.name} run, which has no output embeddings")
    vectors = np.asarray(params.output.weight).T
    if arguments.types:
        _print_type_accuracy(vectors, *_read_types(arguments.types, vocabulary), arguments.json)
    else:
        _print_neighbors(vectors, vocabulary, arguments.text, arguments.top_k, arguments.json)


def _print_neighbors(vectors: np.ndarray, vocabulary: Vocabulary, entity: str, top_k: int, as_json: bool) -> None:
    if (seed := vocabulary.answer(entity)) < 0:
        close = difflib.get_close_matches(entity.lower(), vocabulary.answers)
        advice = f"; did you mean {' or '.join(map(repr, close))}?" if close else ""
        raise InputError(f"{entity!r} is not among the run's answers{advice}")
    (places,), (cosines,) = nearest(vectors, np.array([seed]), top_k)
    found = [(vocabulary.answers[place], float(cosine)) for place, cosine in zip(places, cosines, strict=True)]
    if as_json:
        print_json([{"entity": name, "cosine": cosine} for name, cosine in found])
    else:
        print_table((f"near {vocabulary.answers[seed]}", "cosine"), [(name, f"{cosine:.3f}") for name, cosine in found])


def _read_types(path: Path, vocabulary: Vocabulary) -> tuple[dict[int, str], list[str]]:
    """The type of each answer that the table names, and the entities that are not answers."""
    types: dict[int, str] = {}
    spellings: dict[str, str] = {}
    strangers = []
    for line, (entity, kind) in read_rows(path, Shape.of("entity", "type")):
        if not (entity and kind):
            raise InputError(f"{path}, line {line}: needs both an entity and a type")
        kind = spellings.setdefault(" ".join(unicodedata.normalize("NFKC", kind).casefold().rstrip(".").split()), kind)
        if (place := vocabulary.answer(entity)) < 0:
            strangers.append(entity)
        elif types.setdefault(place, kind) != kind:
            raise InputError(f"{path}, line {line}: {entity!r} already has the type {types[place]!r}: keep one")
    if len(types) < 2:
        raise InputError(f"{path}: needs two or more entities that are among the run's answers, and has {len(types)}")
    return dict(sorted(types.items())), strangers


def _print_type_accuracy(vectors: np.ndarray, types: dict[int, str], strangers: list[str], as_json: bool) -> None:
    kinds = np.array(list(types.values()))
    right, chance = same_type(vectors[list(types)], kinds), chance_of_same_type(kinds)

    def score(hits: np.ndarray) -> dict[str, float]:
        return {"entities": len(hits), "accuracy": float(hits.mean())}

    by_type = {kind: score(right[kinds == kind]) for kind in sorted(set(types.values()))}
    if strangers:
        log.info("entities left out, as they are not answers: %d, such as %r", len(strangers), strangers[0])
    if as_json:
        print_json(score(right) | {"chance": chance, "types": by_type, "left_out": strangers})
        return
    scores = [*by_type.items(), ("all types", score(right))]
    rows = [(name, f"{each['entities']:,}", percent(each["accuracy"])) for name, each in scores]
    print_table(("type", "entities", "accuracy"), [*rows, ("by chance", "", percent(chance))])
