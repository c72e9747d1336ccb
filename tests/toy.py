"""A made-up corpus in which each library has one language and one database, and only its tag tells which."""

import copy
import csv
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

from casejax.config import merge
from casejax.training.batches import Batches
from casejax.training.plan import plan
from casejax.training.schedule import make_schedule
from casejax.training.train import assemble

LANGUAGES = ["Python", "ruby", "java", "c++", "rust", "perl"]
DATABASES = ["postgresql", "mysql", "sqlite", "sql-server"]
FILLERS = [f"widget{number}" for number in range(150)]
LIBRARIES = {f"lib{chr(97 + n % 26)}{chr(97 + n // 26)}": (LANGUAGES[n % 6], DATABASES[n // 6 % 4]) for n in range(120)}


def write_corpus(root):
    chance = random.Random(0)
    with (root / "posts.jsonl").open("w") as file:
        for number in range(700):
            library, (language, database) = chance.choice(list(LIBRARIES.items()))
            text = (
                f"I call {library} from code written in {language}, ticket {number}. "
                f"It keeps {chance.choice(FILLERS)} rows in {database.replace('-', ' ')} "
                f"and {chance.choice(FILLERS)} too."
            )
            print(json.dumps({"id": number // 2, "text": text, "tags": [library] * (number % 9 > 0)}), file=file)
    with (root / "definitions.csv").open("w") as file:
        rows = [
            (name, f"{name} is a framework written in {language} that keeps its rows in {database}.")
            for name, (language, database) in LIBRARIES.items()
        ]
        csv.writer(file).writerows([("tag", "text"), *rows])
    with (root / "related.csv").open("w") as file:
        rows = [(name, answer.lower(), 9) for name, answers in LIBRARIES.items() for answer in answers]
        csv.writer(file).writerows([("context", "answer", "count"), *rows])
    (root / "candidates.txt").write_text("\n".join([*LANGUAGES, *DATABASES, *FILLERS]))
    files = {"definitions": "definitions.csv", "candidates": "candidates.txt", "counts": ["related.csv"]}
    return {"root": str(root), "posts": ["posts.jsonl"], **files}


def settings_for(data, name, **train):
    if name == "cc":
        return {"data": data, "model": {"name": name}, "train": train}
    model = {"name": name, "units": 12, "word_size": 8, "vectors": "none"}
    usual = {"precision": "float32", "batch_size": 64, "epochs": 1, "finetune_epochs": 1}
    return merge({"data": data, "model": model, "train": usual}, {"train": train})


def untrained_model(settings):
    planned = plan(settings)
    return assemble(planned), planned.curriculum


def batches_of(model, prepared, sentences, batch_size, devices=1):
    """One epoch of these sentences, with the encoders' inputs alone."""
    schedule = make_schedule(prepared, [sentences], batch_size, 10**6, (), np.random.default_rng(0))
    return Batches(prepared, schedule, devices, model.collators, (), model.index)


def shards_of(batches):
    """Every shard of every batch, as the devices gather them."""
    chunks, gather = [*map(batches.lay_out, range(len(batches.chunks)))], jax.jit(batches.gather)
    for step, by_device in enumerate(batches.sentences):
        for sentences in by_device:
            yield jax.device_get(gather(chunks[batches.chunk_of(step)], sentences))


def with_other_answer(prepared, cloze, word):
    changed = copy.copy(prepared)
    changed.clozes = prepared.clozes._replace(tokens=prepared.clozes.tokens.copy())
    changed.clozes.tokens[prepared.clozes.blanks[cloze]] = prepared.vocabulary.numbers[word]
    changed.remapped = lambda: changed
    return changed


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def flags(settings):
    return [
        str(word)
        for section, table in settings.items()
        for key, value in table.items()
        for word in (f"--{section}.{key}", *(value if isinstance(value, list) else [value]))
    ]


def start(*words, module="casejax", prefix=(), **environment):
    """A command in a process of its own, without this machine's settings for Hugging Face."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    return subprocess.Popen(
        [*prefix, sys.executable, "-m", module, *map(str, words)],
        cwd=Path(__file__).parents[1],
        env=inherited | {"JAX_PLATFORMS": "cpu"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err
