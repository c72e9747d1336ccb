"""The training loop: resumable after any dispatch, and keeping each stage's best weights on dev."""

import contextlib
import dataclasses
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from casejax.data.tables import TableIndex
from casejax.errors import Interrupted, TrainingError
from casejax.model.params import Params
from casejax.run.checkpoints import Checkpoints, Position
from casejax.run.metrics import Metrics
from casejax.run.trees import fill_tree
from casejax.support.memory import release_freed_memory
from casejax.support.progress import log, progress
from casejax.training.feed import feed
from casejax.training.mesh import (
    all_hosts_or_none,
    is_leader,
    on_any_host,
    replicated,
    wait_for_all_hosts,
)
from casejax.training.stages import Curriculum, with_trained
from casejax.training.step import State, init_state, make_steps

_STEPS_PER_RECORD = 100


@dataclasses.dataclass
class Trainer:
    curriculum: Curriculum
    index: TableIndex
    mesh: Mesh
    score: Callable[[Params, str], float | None]
    """The dev score of a stage's weights, the same on every host; higher is better. With none, the last are kept."""
    checkpoints: Checkpoints
    metrics: Metrics

    def train(self, params: Params) -> Params:
        """Carries on from the newest checkpoint, and returns the last stage's best weights."""
        stages = self.curriculum.stages()
        with all_hosts_or_none():
            position, saved = self.checkpoints.restore() or (Position(), {})
        self.metrics.rewind(position.earlier_steps + position.step)
        with _stop_requests() as stop:
            for number in range(position.stage, len(stages)):
                stage = stages[number]
                trained = self._train_stage(stage, self.curriculum.params_of(stage, params), position, saved, stop)
                params = with_trained(params, trained)
                position = Position(number + 1, earlier_steps=position.earlier_steps + position.step)
        return params

    def _train_stage(self, name: str, best: Any, position: Position, saved: dict, stop: threading.Event) -> Params:
        """From the weights `best`, or from the `saved` arrays, which it uses up. It advances `position`."""
        batches, config = self.curriculum.set_up(name, self.index, self.mesh.size)
        state = init_state(best, config)
        if saved:
            log.info("carrying on from step %d of %s", position.step, name)
            state, best = fill_tree((state, best), saved)
            saved.clear()  # or a second copy of the weights and of Adam's moments would last the whole stage
        # The step donates its state, which must therefore share no memory with `best`.
        state, tables = replicated((jax.tree.map(np.array, state), self.index.tables), self.mesh)
        train_on = make_steps(batches, config, self.mesh)
        losses: list[jax.Array] = []
        recorded_step = position.step
        last_record = last_save = time.monotonic()

        with progress(name, batches.sizes.sum(), "clozes", batches.sizes[: position.step].sum()) as advance:
            for chunk, sentences in feed(batches, self.mesh, position.step):
                state, dispatch_losses = train_on(state, tables, chunk, sentences)
                losses.append(dispatch_losses)
                # Waiting for the dispatch before this one keeps the devices busy, and the host from running ahead.
                self._check(np.mean(jax.device_get(losses[-2:][0])), name, position)
                advance(batches.sizes[position.step : position.step + len(sentences)].sum())
                position.step += len(sentences)
                is_stopping = on_any_host(stop.is_set())

                epoch, into_epoch = divmod(position.step, batches.steps_per_epoch)
                if not into_epoch or position.step - recorded_step >= _STEPS_PER_RECORD:
                    mean_loss = self._check(np.mean(jax.device_get(losses)), name, position)
                    clozes = int(batches.sizes[recorded_step : position.step].sum())
                    record = {"loss": mean_loss, "clozes_per_second": clozes / (time.monotonic() - last_record)}
                    if not into_epoch:
                        params = jax.tree.map(np.array, state.params)
                        dev = self.score(params, name)
                        release_freed_memory()
                        record |= {} if dev is None else {"dev": dev}
                        on_dev = "" if dev is None else f", dev {dev:.4f}"
                        log.info("%s, epoch %d of %d: loss %.3f%s", name, epoch, batches.epochs, mean_loss, on_dev)
                        if dev is None or position.best is None or dev >= position.best:
                            position.best, best = dev, params
                    self.metrics.write(name, position.earlier_steps + position.step, record)
                    losses, recorded_step, last_record = [], position.step, time.monotonic()

                is_due = time.monotonic() - last_save >= self.curriculum.config.checkpoint_seconds
                if is_stopping or is_due or position.step == batches.steps:
                    self._save(name, position, state, best)
                    release_freed_memory()
                    last_save = time.monotonic()
                if is_stopping:
                    wait_for_all_hosts()
                    raise Interrupted(
                        f"stopped and saved at step {position.step} of {name}; the same command carries on"
                    )
        return best

    def _save(self, name: str, position: Position, state: State, best: Params) -> None:
        if is_leader():
            state = jax.device_get(state)
            self._check(sum(np.sum(leaf) for leaf in jax.tree.leaves(state.params)), name, position)
            self.checkpoints.save(position, (state, best))

    def _check(self, value: jax.typing.ArrayLike, name: str, position: Position) -> float:
        if not math.isfinite(number := float(value)):  # type: ignore[arg-type]
            raise TrainingError(
                f"the loss turned {number} near step {position.step} of {name}. Any checkpoint in "
                f"{self.checkpoints.folder} is from before that. Train again elsewhere, with a lower learning rate"
            )
        return number


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns SIGTERM and Ctrl-C into a request to save and stop."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
