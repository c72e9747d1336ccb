"""Looks up the tags of many posts at once."""

import numpy as np

from casejax.sources.spool import TagLists


def firsts(*columns: np.ndarray) -> np.ndarray:
    """Marks the first row of each run of equal rows."""
    first = np.ones(len(columns[0]), bool)
    first[1:] = np.any([values[1:] != values[:-1] for values in columns], axis=0)
    return first


class TagIndex:
    """The tag lists of many parts, sorted by key."""

    def __init__(self, lists: list[TagLists]) -> None:
        ids: dict[str, int] = {}
        tags = np.concatenate(
            [np.array([ids.setdefault(name, len(ids)) for name in each.names], np.int32)[each.tags] for each in lists]
        )
        keys = np.concatenate([each.keys for each in lists])
        order = np.lexsort((tags, keys))
        # Several parts may give one key. Its tags keep their order, as the first is the most specific.
        distinct = np.sort(order[firsts(keys[order], tags[order])])
        order = distinct[np.argsort(keys[distinct], kind="stable")]
        self.names, self.keys, self.tags = list(ids), keys[order], tags[order]

    def sizes(self, tag_keys: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.keys, tag_keys, "right") - np.searchsorted(self.keys, tag_keys)

    def look_up(self, tag_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How many tags each key has, and all of those tags end to end."""
        sizes = self.sizes(tag_keys)
        shifts = np.searchsorted(self.keys, tag_keys) - (np.cumsum(sizes) - sizes)
        return sizes, self.tags[np.repeat(shifts, sizes) + np.arange(sizes.sum())]
