"""Ragged arrays, sorted keys, and arrays that grow on disk."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np


def ragged_range(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For items of these lengths laid end to end: each element's item, and its position in that item."""
    items = np.repeat(np.arange(len(lengths)), lengths)
    return items, np.arange(len(items)) - (np.cumsum(lengths, dtype=np.int64) - lengths)[items]


def padded(values: np.ndarray, lengths: np.ndarray, width: int) -> np.ndarray:
    """Ragged `values` as rows of `width`, filled with zeros or cut."""
    rows = np.zeros((len(lengths), max(width, lengths.max(initial=0))), np.int32)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = values
    return rows[:, :width]


def table_rows(listed: np.ndarray, keys: np.ndarray) -> Any:
    """Each key's place in the sorted keys `listed`, or 0 if it is not there."""
    rows = listed.searchsorted(keys)
    return (rows * (listed.take(rows, mode="clip") == keys)).astype(np.int32)


class ArrayWriter:
    """Appends to `.npy` files in a folder, so that no array need fit in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lengths: dict[str, int] = {}
        self.checksum = 0

    def append(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            array = np.ascontiguousarray(array)
            path = self.folder / f"{name}.npy"
            self.lengths[name] = self.lengths.get(name, 0) + len(array)
            self.checksum = zlib.crc32(array.data, self.checksum)
            header = np.lib.format.header_data_from_array_1_0(array) | {"shape": (self.lengths[name], *array.shape[1:])}
            path.touch()
            with path.open("rb+") as file:
                # NumPy pads the header, so that its size stays the same as the first axis grows.
                np.lib.format.write_array_header_1_0(file, header)
                file.seek(0, 2)
                file.write(array.data)


def mapped(folder: Path, name: str) -> np.ndarray:
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
