"""Tables stacked for the device, and the host's index from a key to its row there."""

from collections.abc import Mapping, Sequence

import numpy as np

from casejax.corpus.counts import Counts
from casejax.model.channels import Channel, Tables
from casejax.model.tables import make_table


class Shelves:
    def __init__(self, channels: Sequence[Channel], counts: Mapping[str, Counts], answers: int) -> None:
        self._index: dict[str, tuple[np.ndarray, int]] = {}
        shelves = {}
        for shelf in sorted({channel.shelf for channel in channels}):
            names = sorted({channel.table for channel in channels if channel.shelf == shelf})
            stacked = [counts[name] for name in names]
            first_rows = np.cumsum([0, *(len(table.keys) for table in stacked)]).tolist()
            self._index |= {name: (counts[name].keys, first) for name, first in zip(names, first_rows, strict=False)}
            starts = np.cumsum(np.concatenate([[0], *(np.diff(table.starts) for table in stacked)]))
            cells = (
                np.concatenate([table.answers for table in stacked]),
                np.concatenate([table.counts for table in stacked]),
            )
            shelves[shelf] = make_table(starts, *cells, size=answers)
        self.tables = Tables(shelves, tuple(channels))

    def rows(self, channel: Channel, keys: np.ndarray) -> np.ndarray:
        """Each key's row on the channel's shelf, or row 0, which is empty."""
        known, first = self._index[channel.table]
        places = known.searchsorted(keys)
        return ((places + first) * (known.take(places, mode="clip") == keys)).astype(np.int32)
