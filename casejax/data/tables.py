"""Tables stacked for the device, and the host's index from a key to its row there."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from casejax.data.arrays import find_rows
from casejax.data.counts import Counts
from casejax.model.batch import Lookup
from casejax.model.gated import Constants, answer_weights
from casejax.model.sparse import Channel, Tables, lay_out_table, sum_rows

LIFTS = "updates.lifts"
"""The one table that holds no counts: the gated model reads its cells as they are."""
_KEY_BITS = 48
_SMALL_KEYS = 2**20


class TableIndex:
    """`constants` are the gated model's, whose tables hold weighted counts. With None, they hold plain counts."""

    def __init__(
        self, channels: Sequence[Channel], counts: Mapping[str, Counts], answers: int, constants: Constants | None
    ) -> None:
        weights: dict[str, np.ndarray] = {}
        first_rows: dict[str, int] = {}
        stacks = {}
        for stack, members in by_stack(channels).items():
            tables = {channel.table: counts[channel.table] for channel in members}
            weights |= _answer_weights(tables, answers, constants)
            sizes = [len(table.keys) for table in tables.values()]
            first_rows |= dict(zip(tables, np.cumsum(sizes) - sizes, strict=True))
            rows = [
                _lift_rows(table, constants) if name == LIFTS and constants else _count_rows(table, weights[name])
                for name, table in tables.items()
            ]
            stacks[stack] = lay_out_table(
                np.cumsum(np.concatenate([[0], *(table.answers.lengths for table in tables.values())])),
                answers=np.concatenate([table.answers.items for table in tables.values()]),
                values=np.concatenate([each.values for each in rows]),
                totals=np.concatenate([each.totals for each in rows]),
                size=answers,
            )
        self._rows = _RowFinder({name: counts[name].keys for name in first_rows}, first_rows)
        by_channel = np.array([weights[channel.table] for channel in channels], np.float32).reshape(-1, answers)
        self.tables = Tables(stacks, jax.device_put(by_channel), tuple(channels))

    def lookups(self, channels: Sequence[Channel], keys: Mapping[str, np.ndarray]) -> dict[str, Lookup]:
        """The rows that the channels read, given the keys of each kind. A key that its table lacks gets row 0."""
        lookups = {}
        for stack, members in by_stack(channels).items():
            columns = [channel for channel in members for _ in range(keys[channel.keys].shape[1])]
            asked = np.concatenate([keys[channel.keys] for channel in members], axis=1)
            rows = self._rows.find(asked, tuple([channel.table for channel in columns]))
            lookups[stack] = Lookup(rows, tuple([channel.name for channel in columns]))
        return lookups


class _RowFinder:
    """From keys to rows, for all tables at once. Small keys, as words are, index an array; others are searched for."""

    def __init__(self, keys: Mapping[str, np.ndarray], first_rows: Mapping[str, int]) -> None:
        self._places: dict[str, tuple[int, int, int]] = {}
        """For each table: its start in `_direct`, the last place that it has there, and its prefix in `_sorted`."""
        direct, prefixed, rows = [np.zeros(1, np.int32)], [np.zeros(1, np.int64)], [np.zeros(1, np.int32)]
        for name, listed in keys.items():
            own_rows = np.arange(first_rows[name], first_rows[name] + len(listed), dtype=np.int32)
            if listed[-1] < _SMALL_KEYS:
                self._places[name] = sum(map(len, direct)), int(listed[-1]) + 1, 0
                direct.append(np.zeros(listed[-1] + 2, np.int32))
                direct[-1][listed] = own_rows
            else:
                self._places[name] = 0, 0, len(prefixed) << _KEY_BITS
                prefixed.append(listed + self._places[name][2])
                rows.append(own_rows)
        self._direct = np.concatenate(direct)
        self._sorted, self._sorted_rows = np.concatenate(prefixed), np.concatenate(rows)
        self._by_columns: dict[tuple[str, ...], np.ndarray] = {}

    def find(self, keys: np.ndarray, tables: tuple[str, ...]) -> np.ndarray:
        """`tables` has the table of each column of `keys`."""
        if tables not in self._by_columns:
            self._by_columns[tables] = np.array([self._places[table] for table in tables]).T
        starts, limits, prefixes = self._by_columns[tables]
        rows = self._direct.take(starts + np.minimum(keys, limits))
        (searched,) = prefixes.nonzero()
        if len(searched):
            rows[:, searched] = self._sorted_rows.take(find_rows(self._sorted, keys[:, searched] + prefixes[searched]))
        return rows


def by_stack(channels: Sequence[Channel]) -> dict[str, list[Channel]]:
    stacks: dict[str, list[Channel]] = {}
    for channel in channels:
        stacks.setdefault(channel.stack, []).append(channel)
    return stacks


class _Rows(NamedTuple):
    """A table as the device holds it. The gated model reads a cell as value / (its row's total + smoothing)."""

    values: np.ndarray
    totals: np.ndarray


def _count_rows(table: Counts, answer_weights: np.ndarray) -> _Rows:
    return _Rows(table.counts * answer_weights[table.answers.items], sum_rows(table.answers.starts, table.counts))


def _lift_rows(table: Counts, constants: Constants) -> _Rows:
    """Each row counts as one observation, and its values are such that a cell is read as its lift."""
    return _Rows(table.counts * (1 + constants.smoothing), totals=(table.answers.lengths > 0).astype(np.float32))


def _answer_weights(tables: Mapping[str, Counts], answers: int, constants: Constants | None) -> dict[str, np.ndarray]:
    """For each table of one stack."""
    if constants is None:
        return dict.fromkeys(tables, np.ones(answers, np.float32))
    counts = {name: np.bincount(table.answers.items, table.counts, answers) for name, table in tables.items()}
    if not constants.rarity_by_table:
        counts = dict.fromkeys(counts, np.sum([counts[name] for name in counts if name != LIFTS], axis=0))
    return {name: answer_weights(by_answer, constants) for name, by_answer in counts.items()}
