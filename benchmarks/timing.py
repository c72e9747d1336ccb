"""Pieces of work to time, as users run them."""

import gc
import itertools
import statistics
import time
from collections.abc import Callable

import jax
import numpy as np

from casejax.config import Settings
from casejax.inference.predictor import Predictor
from casejax.sources.records import Question
from casejax.training.feed import feed
from casejax.training.mesh import make_mesh, replicated
from casejax.training.plan import plan
from casejax.training.stages import Curriculum
from casejax.training.step import init_state, make_steps
from casejax.training.train import assemble

type Work = Callable[[], int]
"""Does some work, and says how many clozes or questions it was."""

STEPS = 24


def rates(works: dict[str, Work], rounds: int) -> dict[str, float]:
    """Median rates. The works take turns, so that drift in the machine falls on all alike. One round warms up."""
    found: dict[str, list[float]] = {name: [] for name in works}
    for _, (name, work) in itertools.product(range(rounds + 1), works.items()):
        # Neither the garbage of the work before nor its threads, which spin for a while, count against this one.
        gc.collect()
        time.sleep(0.1)
        began = time.perf_counter()
        found[name].append(work() / (time.perf_counter() - began))
    return {name: statistics.median(values[1:]) for name, values in found.items()}


def training(model: Predictor, curriculum: Curriculum, stage: str, steps: int = STEPS) -> Work:
    """The trainer's own dispatches. Their chunk is on the device already, as it is for all but a stage's first."""
    mesh = make_mesh(jax.devices()[:1])
    batches, config = curriculum.set_up(stage, model.index, 1)
    state = replicated(jax.tree.map(np.array, init_state(curriculum.params_of(stage, model.params), config)), mesh)
    train_on, tables = make_steps(batches, config, mesh), replicated(model.tables, mesh)
    count = -(-steps * (1 if jax.default_backend() == "cpu" else 8) // batches.steps_per_dispatch)
    dispatches = list(itertools.islice(feed(batches, mesh), count))

    def work() -> int:
        nonlocal state
        for chunk, sentences in dispatches:
            state, losses = train_on(state, tables, chunk, sentences)
        losses.block_until_ready()
        return int(batches.sizes[: len(dispatches) * batches.steps_per_dispatch].sum())

    return work


def host_rates(model: Predictor, curriculum: Curriculum, stage: str) -> tuple[float, float]:
    """With no step to wait for: from a chunk that is on the device, and over the whole stage with all its layout."""
    began = time.perf_counter()
    batches = curriculum.set_up(stage, model.index, 1)[0]
    times = [time.perf_counter() for _ in map(jax.block_until_ready, feed(batches, make_mesh(jax.devices()[:1])))]
    dispatch_clozes = batches.sizes.mean() * batches.steps_per_dispatch
    return dispatch_clozes / np.median(np.diff(times)), batches.sizes.sum() / (times[-1] - began)


def untrained(settings: Settings) -> tuple[Predictor, Curriculum]:
    planned = plan(settings)
    return assemble(planned), planned.curriculum


def some[T](items: list[T], most: int) -> list[T]:
    """Evenly spaced."""
    return items[:: len(items) // most + 1]


def answering(model: Predictor, questions: list[Question], singles: list[Question]) -> tuple[Work, Work]:
    """`fill_many` on all `questions`, and `fill` on each of `singles`."""
    texts, tags = [question.text for question in questions], [question.tags for question in questions]
    return (lambda: len(list(model.fill_many(texts, tags)))), lambda: len([model.fill(*one[:2]) for one in singles])
