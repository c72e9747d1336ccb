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


def left_out_counts(
    prepared: Prepared, channels: Sequence[Channel], clozes: np.ndarray, keys: Mapping[str, np.ndarray], slots: int
) -> LeaveOneOut:
    """For the channels of one stack. `keys` are those that `clozes` look up, and no group is larger than `slots`."""
    first, stop = prepared.array("groups").take(clozes, axis=0).T
    owners, positions = ragged_range(stop - first)
    members = prepared.array("members")[first[owners] + positions]
    words = prepared.clozes.answer_words(members)
    member_answers = prepared.vocabulary.answer_of[words]
    # Members of a group that have one answer share the slot of the first of them.
    _, earliest, same = np.unique(owners << 32 | member_answers, return_index=True, return_inverse=True)
    member_slots = positions[earliest[same]]
    answers = np.repeat(member_answers[positions == 0, None], slots, axis=1)
    answers[owners, member_slots] = member_answers

    starts = np.cumsum([0, *(keys[channel.keys].shape[1] for channel in channels)])
    counts = np.zeros((len(clozes), starts[-1], slots), np.uint8)
    for channel, start in zip(channels, starts[:-1], strict=True):
        if not is_counted(channel):
            continue
        origin, kind = channel.table.split(".")
        low, high = prepared.summary.clozes[origin]
        in_table = ((members >= low) & (members < high)).nonzero()[0]
        counted = counted_keys(kind, prepared.keys_at([kind], members[in_table])[kind], words[in_table])
        hits = _matches(keys[channel.keys].take(owners[in_table], axis=0), counted)
        first_cells = (owners[in_table] * starts[-1] + start) * slots + member_slots[in_table]
        for key, key_hits in enumerate(hits):
            np.add.at(counts.reshape(-1), first_cells + key * slots, key_hits)
    return LeaveOneOut(answers, counts)


def _matches(asked: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """[K, members]: how often each asked key is among the counted ones. NumPy is fastest along a long last axis."""
    asked = np.ascontiguousarray(asked.T)
    hits = np.zeros(asked.shape, np.uint8)
    for column in np.ascontiguousarray(counted.T):
        hits += asked == column
    return hits * (asked != 0)


def is_counted(channel: Channel) -> bool:
    """Whether its table is counted from the training clozes."""
    return channel.table.startswith(("posts.", "questions."))
