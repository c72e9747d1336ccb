"""Pytrees on disk, as orbax checkpoints with a checksum."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from casejax.errors import InputError, TrainingError


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # slow to import, so `load` does other work meanwhile

    # Weights are the same on every host, so each reads and writes alone, without orbax's barriers.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=me, active_processes={me}, barrier_sync_key_prefix=f"host{me}"
    )
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=":")


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return "".join(f"{name} {zlib.crc32(np.ascontiguousarray(arrays[name]).data):08x}\n" for name in sorted(arrays))


def save_tree(folder: Path, tree: Any) -> None:
    """Saves the arrays by their paths, with no record of devices, so that they open on any others."""
    arrays = {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree) if leaf.size}
    try:
        _checkpointer().save(folder.absolute(), arrays)
    except ValueError as error:  # how tensorstore reports a full disk
        reason = "no space left on the device" if "space left" in str(error) else str(error).split(" [")[0]
        raise TrainingError(f"could not write in {folder.parent}: {reason}. What was saved before is intact") from error
    (folder / "checksums.txt").write_text(_checksum(arrays))


def load_tree(folder: Path) -> Callable[[Any], Any]:
    """Reads and verifies the arrays. Returns a function that puts them in the shape of the tree that it is given."""
    try:
        arrays = _checkpointer().restore(folder.absolute())
        is_intact = (folder / "checksums.txt").read_text() == _checksum(arrays)
    except Exception as error:  # orbax and tensorstore report damage under many types
        raise InputError(f"{folder} is damaged: {str(error).split(' [')[0][:200]}") from error
    if not is_intact:
        raise InputError(f"{folder} is damaged: its arrays do not match their checksums")

    def like(template: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, x: arrays[_name(path)] if x.size else np.zeros(x.shape, x.dtype), template
        )

    return like
