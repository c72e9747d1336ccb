"""What a training cloze added to the tables itself.

Were it left in, the right answer would always have a count, and the model would trust counts far too much. A cloze is
left out with its group: the rest of its definition, or in a small corpus of its thread.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from casejax.data.arrays import ragged_range
from casejax.data.counts import counted_keys
from casejax.data.prepared import Prepared
from casejax.model.batch import LeaveOneOut
from casejax.model.sparse import Channel


class LeftOutCounter:
    """For the channels of one stack. `is_trained` marks the clozes that will be asked about."""

    def __init__(self, prepared: Prepared, channels: Sequence[Channel], is_trained: np.ndarray) -> None:
        self.prepared, self.channels = prepared, channels
        self._members, self._groups = prepared.array("members"), prepared.array("groups")
        self._largest_group = int(np.diff(self._groups)[is_trained].max())
        self._keys = prepared.keys(channel.table.split(".")[1] for channel in channels if is_counted(channel))

    def __call__(self, clozes: np.ndarray, keys: Mapping[str, np.ndarray]) -> LeaveOneOut:
        """`keys` are those that `clozes` look up, by kind."""
        first, stop = self._groups.take(clozes, axis=0).T
        owners, positions = ragged_range(stop - first)
        members = self._members[first[owners] + positions]
        words = self.prepared.clozes.answer_words(members)
        member_answers = self.prepared.vocabulary.answer_of[words]
        # Members of a group that have one answer share the slot of the first of them.
        _, earliest, same = np.unique(owners << 32 | member_answers, return_index=True, return_inverse=True)
        slots = positions[earliest[same]]
        answers = np.repeat(member_answers[positions == 0, None], self._largest_group, axis=1)
        answers[owners, slots] = member_answers

        starts = np.cumsum([0, *(keys[channel.keys].shape[1] for channel in self.channels)])
        counts = np.zeros((len(clozes), starts[-1], self._largest_group), np.uint8)
        for channel, start in zip(self.channels, starts[:-1], strict=True):
            if not is_counted(channel):
                continue
            source, kind = channel.table.split(".")
            low, high = self.prepared.summary.clozes[source]
            in_table = ((members >= low) & (members < high)).nonzero()[0]
            counted = counted_keys(kind, self._keys[kind].take(members[in_table], axis=0), words[in_table])
            asked = keys[channel.keys][owners[in_table]]
            hits = np.zeros(asked.shape, np.uint8)
            for column in counted.T[counted.any(0)]:
                hits += asked == column[:, None]
            member, key = (hits * (asked != 0)).nonzero()
            np.add.at(counts, (owners[in_table[member]], start + key, slots[in_table[member]]), hits[member, key])
        return LeaveOneOut(answers, counts)


def is_counted(channel: Channel) -> bool:
    """Whether its table is counted from the training clozes."""
    return channel.table.startswith(("posts.", "questions."))
