"""Tables stacked for the device, and the host's index from a key to its row there."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from casejax.data.arrays import find_rows
from casejax.data.counts import Counts
from casejax.model.batch import Lookup
from casejax.model.gated import Constants, answer_weights
from casejax.model.sparse import Channel, Tables, lay_out_table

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
            cells = [_counts_and_values(name, table, weights[name], constants) for name, table in tables.items()]
            stacks[stack] = lay_out_table(
                np.cumsum(np.concatenate([[0], *(table.answers.lengths for table in tables.values())])),
                answers=np.concatenate([table.answers.items for table in tables.values()]),
                counts=np.concatenate([counts for counts, _ in cells]),
                values=np.concatenate([values for _, values in cells]),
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


def _counts_and_values(
    name: str, table: Counts, answer_weights: np.ndarray, constants: Constants | None
) -> tuple[np.ndarray, np.ndarray]:
    if name == LIFTS and constants:
        # A row is divided by its total count plus the smoothing. Here that total is one, and the division is undone.
        lengths = table.answers.lengths
        return 1 / np.repeat(lengths, lengths), table.counts * (1 + constants.smoothing)
    return table.counts, table.counts * answer_weights[table.answers.items]


def _answer_weights(tables: Mapping[str, Counts], answers: int, constants: Constants | None) -> dict[str, np.ndarray]:
    """For each table of one stack."""
    if constants is None:
        return dict.fromkeys(tables, np.ones(answers, np.float32))
    counts = {name: np.bincount(table.answers.items, table.counts, answers) for name, table in tables.items()}
    if not constants.rarity_by_table:
        counts = dict.fromkeys(counts, np.sum([counts[name] for name in counts if name != LIFTS], axis=0))
    return {name: answer_weights(by_answer, constants) for name, by_answer in counts.items()}
