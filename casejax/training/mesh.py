"""Data parallelism: one axis over every device of every host."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from casejax.errors import TrainingError

T = TypeVar("T")

AXIS = "data"


def make_mesh(devices: list[Any]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,), axis_types=(jax.sharding.AxisType.Auto,))


def replicated(tree: Any, mesh: Mesh) -> Any:
    """A copy on every device. Each host passes the same values."""
    return _place(tree, NamedSharding(mesh, PartitionSpec()))


def sharded(tree: Any, mesh: Mesh) -> Any:
    """Splits the leading axis. Each host passes only the part for its own devices."""
    return _place(tree, NamedSharding(mesh, PartitionSpec(AXIS)))


def _place(tree: Any, sharding: NamedSharding) -> Any:
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.make_array_from_process_local_data(sharding, jax.device_get(tree))


def local_shards(mesh: Mesh) -> list[int]:
    return [index for index, device in enumerate(mesh.devices) if device.process_index == jax.process_index()]


def is_leader() -> bool:
    """Whether this host writes the run folder."""
    return jax.process_index() == 0


def on_any_host(flag: bool) -> bool:
    """Every host must call it."""
    return flag if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.array(flag)).any())


def across_hosts(work: Callable[[Sequence[T]], Any], items: Sequence[T]) -> Any:
    """`work(items)`, a pytree with a row for each item, of which each host does a share. Every host must call it."""
    if jax.process_count() == 1:
        return work(items)
    size = -(-len(items) // jax.process_count())
    own = [items[min(place, len(items) - 1)] for place in jax.process_index() * size + np.arange(size)]
    return jax.tree.map(lambda rows: rows[: len(items)], multihost_utils.process_allgather(work(own), tiled=True))


def wait_for_all_hosts() -> None:
    on_any_host(False)


@contextlib.contextmanager
def all_hosts_or_none() -> Iterator[None]:
    """If the block fails on any host, it fails on all, so that none is left waiting."""
    wait_for_all_hosts()  # the first exchange has a short time limit, so it cannot come after a long block
    try:
        yield
    except Exception:
        on_any_host(True)
        raise
    if on_any_host(False):
        raise TrainingError("another host could not go on: its message says why")
