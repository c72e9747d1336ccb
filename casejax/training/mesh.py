"""Data parallelism: one axis over every device of every host."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import msgspec
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from casejax.errors import TrainingError

AXIS = "data"
_BYTES_AT_ONCE = 2**26
"""A broadcast passes through the devices, whose memory it must not fill."""


def make_mesh(devices: list[Any]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,), axis_types=(jax.sharding.AxisType.Auto,))


def replicated(tree: Any, mesh: Mesh) -> Any:
    """A copy on every device. Each host passes the same values."""
    sharding = NamedSharding(mesh, PartitionSpec())
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.make_array_from_process_local_data(sharding, jax.device_get(tree))


def is_leader() -> bool:
    """Whether this host reads and writes the run folder."""
    return jax.process_index() == 0


def on_any_host(flag: bool) -> bool:
    """Every host must call it."""
    return flag if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.array(flag)).any())


def across_hosts[T](work: Callable[[Sequence[T]], Any], items: Sequence[T]) -> Any:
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


def from_leader[T](work: Callable[[], T], shape: Any) -> T:
    """What `work()` returns on the first host, which alone calls it. Every host must call this.

    `shape` is the result's type: anything that msgspec knows, and NumPy arrays. Nothing is pickled, as the hosts do not
    authenticate one another.
    """
    if jax.process_count() == 1:
        return work()
    with all_hosts_or_none():
        message = msgspec.msgpack.encode(work(), enc_hook=_pack_array) if is_leader() else b""
    return msgspec.msgpack.decode(_broadcast(message), type=shape, dec_hook=_unpack_array)


def _pack_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.name, array.shape, array.tobytes()


def _unpack_array(_: type, packed: Any) -> np.ndarray:
    dtype, shape, content = packed
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _broadcast(message: bytes) -> bytearray:
    size = int.from_bytes(_broadcast_piece(len(message).to_bytes(8), 8))
    received = bytearray()
    for start in range(0, size, _BYTES_AT_ONCE):
        length = min(_BYTES_AT_ONCE, size - start)
        received += _broadcast_piece(message[start : start + length], length)
    return received


def _broadcast_piece(piece: bytes, length: int) -> bytes:
    # Each shape is compiled, so there are few. Every backend can add up 32-bit integers, which is how JAX broadcasts.
    padded = max(1 << (length - 1).bit_length(), 4096)
    words = np.frombuffer(piece.ljust(padded, b"\0"), np.int32)
    return multihost_utils.broadcast_one_to_all(words).tobytes()[:length]
