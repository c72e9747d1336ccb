"""Tables stacked for the device, and the host's index from a key to its row there."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from casejax.data.arrays import table_rows
from casejax.data.counts import Counts
from casejax.model.channels import Channel, Tables
from casejax.model.tables import make_table

_KEY_BITS = 48


class Shelves:
    def __init__(self, channels: Sequence[Channel], counts: Mapping[str, Counts], answers: int) -> None:
        # One sorted index serves every table, so that a batch needs one search. A table's number leads its keys.
        self._marks: dict[str, int] = {}
        shelves, keys, rows = {}, [np.zeros(0, np.int64)], [np.zeros(0, np.int32)]
        for shelf in sorted({channel.shelf for channel in channels}):
            stacked = {channel.table: counts[channel.table] for channel in channels if channel.shelf == shelf}
            for name, table in stacked.items():
                self._marks[name] = len(self._marks) << _KEY_BITS
                keys.append(table.keys + self._marks[name])
            starts = np.cumsum(np.concatenate([[0], *(np.diff(table.starts) for table in stacked.values())]))
            rows.append(np.arange(len(starts) - 1, dtype=np.int32))
            cells = (
                np.concatenate([table.answers for table in stacked.values()]),
                np.concatenate([table.counts for table in stacked.values()]),
            )
            shelves[shelf] = make_table(starts, *cells, size=answers)
        self._keys, self._rows = np.concatenate(keys), np.concatenate(rows)
        self.tables = Tables(shelves, tuple(channels))

    def rows(self, channels: Sequence[Channel], keys: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """For each channel, its keys' rows on its shelf. A key that its table lacks gets row 0, which is empty."""
        if not channels:
            return {}
        widths = [each.shape[1] for each in keys]
        marks = np.array([self._marks[channel.table] for channel in channels]).repeat(widths)
        rows = self._rows.take(table_rows(self._keys, np.concatenate(keys, axis=1) + marks))
        bounds = zip(channels, widths, itertools.accumulate(widths), strict=True)
        return {channel.name: rows[:, stop - width : stop] for channel, width, stop in bounds}
