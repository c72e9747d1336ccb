"""What each shortcut gains over its plain form: `python -m benchmarks.shortcuts FOLDER [NAME ...]`."""

import argparse
import contextlib
import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from casejax.cli.process import tune_process

tune_process()

import jax

from benchmarks.timing import Work, answering, rates, some, training, untrained
from casejax.config import Settings, merge, read_settings
from casejax.inference import dispatch
from casejax.model.backends import sweeps, top_k
from casejax.model.predict import predict
from casejax.training.stages import POSTS


class Shortcut(NamedTuple):
    system: str
    work: str
    """ "bulk", "one question" or "training"."""
    name_to_patch: str
    plain: Any


def _plain_transpose(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1]).T


def _plain_gather(words: jax.Array, tokens: jax.Array) -> jax.Array:
    return words.at[tokens].get(mode="clip")


SHORTCUTS = {
    "matmul": Shortcut("case-cc", "one question", "model.backends.products._is_with_a_vector", lambda a, b: False),
    "transpose": Shortcut("case-cc", "training", "model.backends.products.transpose", _plain_transpose),
    "one_loop": Shortcut("case-cc", "training", "model.gru.both_directions", sweeps.one_direction_at_a_time),
    "sigmoid": Shortcut("case-cc", "bulk", "model.gru.sigmoid", jax.nn.sigmoid),
    "gather": Shortcut("case-cc", "bulk", "model.gru.gather_apart", _plain_gather),
    "blocks": Shortcut("case-cc", "bulk", "model.gru.in_blocks_of_like_length", sweeps.all_at_once),
    "top_k": Shortcut("case-cc", "bulk", "model.predict.top_k", top_k.top_k_in_one_round),
    "folding": Shortcut("case-cc", "bulk", "inference.dispatch.fold_word_vectors", lambda params: params),
    "vector_width": Shortcut("case-cc", "bulk", "inference.dispatch.compiler_options", dict),
    "sparse_rows": Shortcut("case-gated", "bulk", "model.backends.sparse_rows._loop_pays", lambda *_: False),
}


def work_of(shortcut: Shortcut, settings: Settings, is_plain: bool) -> Work:
    """With a model and compiled programs of its own."""
    sizes = {"name": shortcut.system, "units": 100, "word_size": 100, "vectors": "none"}
    model, curriculum = untrained(merge(settings, {"model": sizes}))
    questions = list(itertools.islice(itertools.cycle(curriculum.prepared.questions["dev"]), 8192))
    bulk, one = answering(model, questions, some(questions, 400))
    works = {"bulk": bulk, "one question": one}
    work = works.get(shortcut.work) or training(model, curriculum, POSTS, steps=24)

    def in_its_form() -> contextlib.AbstractContextManager:
        return mock.patch(f"casejax.{shortcut.name_to_patch}", shortcut.plain) if is_plain else contextlib.nullcontext()

    with in_its_form():
        options = dispatch.compiler_options()

    @functools.cache
    def jitted(function: Any, *static: str) -> Any:
        return jax.jit(functools.partial(function), static_argnames=("layout", *static), compiler_options=options)

    def patched() -> int:
        with in_its_form(), mock.patch.multiple(dispatch, _jitted=jitted, predict=predict.__wrapped__):
            return work()

    return patched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the data.root of configs/stackoverflow.toml")
    parser.add_argument("names", nargs="*", default=list(SHORTCUTS), help=", ".join(SHORTCUTS))
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_intermixed_args()
    settings = read_settings(Path("configs/stackoverflow.toml"), {"data.root": [arguments.data]})
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}")
    for name in arguments.names:
        shortcut = SHORTCUTS[name]
        works = {"fast": work_of(shortcut, settings, False), "plain": work_of(shortcut, settings, True)}
        rate = rates(works, arguments.rounds)
        print(f"{name:14}{shortcut.system}, {shortcut.work}: {rate['fast'] / rate['plain']:.2f} times", flush=True)


if __name__ == "__main__":
    main()
