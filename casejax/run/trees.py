"""Pytrees on disk, as orbax checkpoints of arrays that are named by their paths."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from casejax.errors import TrainingError


def path_name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=":")


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """With no record of devices, so that they open on any others. orbax cannot hold empty arrays."""
    return {path_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree) if leaf.size}


def fill_tree(template: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `named_arrays`. Raises ValueError if the arrays do not fit the template."""

    def array(path: tuple, wanted: Any) -> np.ndarray:
        if not wanted.size:
            return np.zeros(wanted.shape, wanted.dtype)
        found = arrays.get(path_name(path))
        if found is None or found.shape != wanted.shape:
            raise ValueError(f"it has no {path_name(path)} of shape {wanted.shape}")
        return found.astype(wanted.dtype, copy=False)

    return jax.tree.map_with_path(array, template)


def this_host_alone() -> Any:
    """Weights are the same on every host, so each reads and writes without orbax's barriers."""
    import orbax.checkpoint as ocp  # slow to import, so `load` does other work meanwhile

    host = jax.process_index()
    return ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    alone = this_host_alone()
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def cause_of(error: Exception) -> str:
    """Its message, without the details that tensorstore appends in brackets."""
    return str(error).split(" [")[0]


@contextlib.contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Turns orbax's report of a full disk into one message."""
    try:
        yield
    except ValueError as error:
        reason = "no space left on the device" if "space left" in str(error) else cause_of(error)
        raise TrainingError(f"could not write in {folder}: {reason}. What was saved before is intact") from error


def save_arrays(folder: Path, arrays: dict[str, np.ndarray]) -> None:
    with writing_in(folder.parent):
        _checkpointer().save(folder.absolute(), arrays)


def load_arrays(folder: Path) -> dict[str, np.ndarray]:
    return _checkpointer().restore(folder.absolute())
