"""The training loop: resumable at any step, and keeping each stage's best weights on dev."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.sharding import Mesh

from casejax.data.batches import Batches
from casejax.errors import Interrupted, TrainingError
from casejax.model.batch import Examples
from casejax.model.channels import Tables
from casejax.model.fusion import Params
from casejax.run.checkpoints import Checkpoints, Position
from casejax.run.metrics import Metrics
from casejax.support import parallel
from casejax.support.progress import log, progress
from casejax.training.mesh import is_leader, local_shards, on_any_host, replicated, sharded
from casejax.training.stages import Curriculum
from casejax.training.step import State, init_state, make_step

_STEPS_PER_RECORD = 100
_STEPS_PER_VOTE = 10
_CLOZES_PER_THREAD = 1500


def feed_batches(batches: Batches, mesh: Mesh, first: int = 0) -> Iterator[Examples]:
    """This host's shards of each batch from `first` on, built ahead of the device."""
    own = local_shards(mesh)

    def build(step: int) -> Examples:
        shards = [batches.shard(step, index) for index in own]
        stacked = jax.tree.map(lambda *parts: np.stack(parts), *shards)
        # For one device, the jitted step's own transfer is several times cheaper than `device_put`.
        return sharded(stacked, mesh) if mesh.size > 1 else stacked

    # Threads share the interpreter lock, so more than one pays only when the arrays are large.
    workers = int(np.clip(min(batches.sizes[0] // _CLOZES_PER_THREAD, parallel.cores() // 2), 1, 4))
    with parallel.threads(workers) as map_steps:
        yield from map_steps(build, range(first, batches.steps))


class Trainer:
    """`score` gives the dev score of a stage's weights, the same on every host; higher is better."""

    def __init__(
        self,
        curriculum: Curriculum,
        tables: Tables,
        mesh: Mesh,
        score: Callable[[Params, str], float],
        checkpoints: Checkpoints,
        metrics: Metrics,
    ) -> None:
        self.curriculum, self.mesh, self.score = curriculum, mesh, score
        self.tables = replicated(tables, mesh)
        self.checkpoints, self.metrics = checkpoints, metrics

    def train(self, params: Params) -> Params:
        """Carries on from the newest checkpoint, and returns the last stage's best weights."""
        stages = self.curriculum.stages()
        position, saved = self.checkpoints.restore() or (Position(), None)
        on_any_host(False)
        self.metrics.rewind(position.earlier_steps + position.step)
        with _stop_requests() as stop:
            for number in range(position.stage, len(stages)):
                params, position = self._stage(stages[number], params, position, saved, stop)
                position, saved = Position(number + 1, earlier_steps=position.earlier_steps + position.step), None
        return params

    def _stage(
        self, name: str, best: Params, position: Position, saved: Callable | None, stop: threading.Event
    ) -> tuple[Params, Position]:
        batches, recipe = self.curriculum.plan(name, self.mesh.size)
        state = init_state(best, recipe)
        if saved:
            log.info("carrying on from step %d of %s", position.step, name)
            state, best = saved((state, best))
        # The step donates its state, which must therefore share no memory with `best`.
        state, step = replicated(jax.tree.map(np.array, state), self.mesh), make_step(recipe, self.mesh)
        losses: list[jax.Array] = []
        recorded = last_saved = time.monotonic()

        total, done = batches.sizes.sum(), batches.sizes[: position.step].sum()
        with progress(name, total, "clozes", done) as advance:
            for examples in feed_batches(batches, self.mesh, position.step):
                state, loss = step(state, self.tables, examples)
                losses.append(loss)
                advance(batches.sizes[position.step])
                position.step += 1
                epoch, into_epoch = divmod(position.step, batches.steps_per_epoch)
                # Reading a loss some steps late keeps the device busy and bounds how far the host runs ahead.
                self._check(losses[-3:][0], name, position)
                stopping = (jax.process_count() == 1 or not position.step % _STEPS_PER_VOTE) and on_any_host(
                    stop.is_set()
                )

                if not into_epoch or len(losses) == _STEPS_PER_RECORD:
                    mean = self._check(np.mean(jax.device_get(losses)), name, position)
                    rate = batches.sizes[position.step - len(losses) : position.step].sum() / (
                        time.monotonic() - recorded
                    )
                    record = {"loss": mean, "clozes_per_second": float(rate)}
                    if not into_epoch:
                        params = jax.tree.map(np.array, state.params)
                        record["dev"] = self.score(params, name)
                        log.info(
                            "%s, epoch %d of %d: loss %.3f, dev %.4f", name, epoch, batches.epochs, mean, record["dev"]
                        )
                        if position.best is None or record["dev"] >= position.best:
                            position.best, best = record["dev"], params
                    self.metrics.write(name, position.earlier_steps + position.step, record)
                    losses, recorded = [], time.monotonic()

                is_due = time.monotonic() - last_saved >= self.curriculum.config.checkpoint_seconds
                if stopping or is_due or position.step == batches.steps:
                    self._save(name, position, state, best)
                    last_saved = time.monotonic()
                if stopping:
                    on_any_host(True)
                    raise Interrupted(
                        f"stopped and saved at step {position.step} of {name}; the same command carries on"
                    )
        return best, position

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
