"""Ragged arrays, sorted keys, and arrays that grow on disk."""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


def ragged_range(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For items of these lengths laid end to end: each element's item, and its position in that item."""
    items = np.repeat(np.arange(len(lengths)), lengths)
    return items, np.arange(len(items)) - (np.cumsum(lengths, dtype=np.int64) - lengths)[items]


def padded(values: np.ndarray, lengths: np.ndarray, width: int | np.integer) -> np.ndarray:
    """Ragged `values` as rows of `width`, filled with zeros or cut."""
    rows = np.zeros((len(lengths), max(width, lengths.max(initial=0))), np.int32)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = values
    return rows[:, :width]


def find_rows(listed: np.ndarray, keys: np.ndarray) -> Any:
    """Each key's place in the sorted keys `listed`, or 0 if it is not there."""
    rows = listed.searchsorted(keys)
    return (rows * (listed.take(rows, mode="clip") == keys)).astype(np.int32)


class Csr(NamedTuple):
    """Compressed sparse rows: row i is `items[starts[i] : starts[i + 1]]`. Arrays of values may run beside `items`."""

    starts: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, lengths: np.ndarray, items: np.ndarray) -> Csr:
        return cls(np.append(0, np.cumsum(lengths, dtype=np.int64)), items.astype(np.int32))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def row(self, number: int) -> np.ndarray:
        return self.items[self.starts[number] : self.starts[number + 1]]

    def cells(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For `rows`, end to end: each item's place in `items`, and its row's place in `rows`."""
        starts = self.starts[rows]
        owners, places = ragged_range(self.starts[rows + 1] - starts)
        return starts[owners] + places, owners

    def save(self, folder: Path, name: str) -> None:
        for field, array in self._asdict().items():
            np.save(folder / f"{name}.{field}.npy", array)

    @classmethod
    def load(cls, folder: Path, name: str) -> Csr:
        return cls(*(mapped(folder, f"{name}.{field}") for field in cls._fields))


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
