"""Tables stacked for the device, and the host's index from a key to its row there."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from casejax.data.arrays import find_rows
from casejax.data.counts import Counts
from casejax.model.batch import Lookup
from casejax.model.gated import Constants, answer_weights
from casejax.model.sparse import Channel, Tables, lay_out_table

_KEY_BITS = 48


class TableIndex:
    """`constants` are the gated model's, whose tables hold weighted counts. With None, they hold plain counts."""

    def __init__(
        self, channels: Sequence[Channel], counts: Mapping[str, Counts], answers: int, constants: Constants | None
    ) -> None:
        # One sorted index serves every table, so that a batch needs one search. A table's number leads its keys.
        self._prefixes: dict[str, int] = {}
        weights: dict[str, np.ndarray] = {}
        stacks = {}
        keys, rows = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)]
        for stack, members in by_stack(channels).items():
            tables = {channel.table: counts[channel.table] for channel in members}
            weights |= _answer_weights(tables, answers, constants)
            for name, table in tables.items():
                self._prefixes[name] = len(self._prefixes) << _KEY_BITS
                keys.append(table.keys + self._prefixes[name])
            starts = np.cumsum(np.concatenate([[0], *(table.answers.lengths for table in tables.values())]))
            rows.append(np.arange(len(starts) - 1, dtype=np.int32))
            stacks[stack] = lay_out_table(
                starts,
                answers=np.concatenate([table.answers.items for table in tables.values()]),
                counts=np.concatenate([table.counts for table in tables.values()]),
                values=np.concatenate(
                    [each.counts * weights[name][each.answers.items] for name, each in tables.items()]
                ),
                size=answers,
            )
        self._keys, self._rows = np.concatenate(keys), np.concatenate(rows)
        by_channel = np.array([weights[channel.table] for channel in channels], np.float32).reshape(-1, answers)
        self.tables = Tables(stacks, jax.device_put(by_channel), tuple(channels))

    def lookups(self, channels: Sequence[Channel], keys: Mapping[str, np.ndarray]) -> dict[str, Lookup]:
        """The rows that the channels read, given the keys of each kind. A key that its table lacks gets row 0."""
        lookups = {}
        for stack, members in by_stack(channels).items():
            columns = [channel for channel in members for _ in range(keys[channel.keys].shape[1])]
            prefixes = np.array([self._prefixes[channel.table] for channel in columns])
            prefixed = np.concatenate([keys[channel.keys] for channel in members], axis=1) + prefixes
            rows = self._rows.take(find_rows(self._keys, prefixed))
            lookups[stack] = Lookup(rows, tuple([channel.name for channel in columns]))
        return lookups


def by_stack(channels: Sequence[Channel]) -> dict[str, list[Channel]]:
    stacks: dict[str, list[Channel]] = {}
    for channel in channels:
        stacks.setdefault(channel.stack, []).append(channel)
    return stacks


def _answer_weights(tables: Mapping[str, Counts], answers: int, constants: Constants | None) -> dict[str, np.ndarray]:
    """For each table of one stack."""
    if constants is None:
        return dict.fromkeys(tables, np.ones(answers, np.float32))
    counts = {name: np.bincount(table.answers.items, table.counts, answers) for name, table in tables.items()}
    if not constants.rarity_by_table:
        counts = dict.fromkeys(counts, np.sum(list(counts.values()), axis=0))
    return {name: answer_weights(by_answer, constants) for name, by_answer in counts.items()}
