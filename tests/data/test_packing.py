import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from casejax.data.packing import envelope, first_fit, spread, stratify


@given(arrays(np.int32, 20, elements=st.integers(0, 40)))
def test_segments_are_packed_whole_and_without_overlap(lengths):
    starts = np.asarray(first_fit(lengths, 40))
    places, segments, _ = spread(starts, lengths)
    assert len(set(places)) == lengths.sum()
    assert (places // 40 == starts[segments] // 40).all()


@given(st.lists(st.integers(1, 50), min_size=1), st.integers(1, 9))
def test_stratifying_gives_out_each_item_once_and_evenly(sizes, batches):
    hands = stratify(np.arange(len(sizes)), np.array(sizes, np.uint16), batches, np.random.default_rng(0))
    assert sorted(hands[hands >= 0]) == list(range(len(sizes)))
    assert np.ptp(np.append(sizes, 0)[hands].sum(1)) <= max(sizes)


def test_rows_are_nearly_full():
    sizes = np.minimum(np.random.default_rng(0).geometric(0.15, 20_000), 40).astype(np.uint16)
    lengths = sizes.astype(np.int16)[stratify(np.arange(len(sizes)), sizes, 50, np.random.default_rng(0))]
    rows = int(first_fit(envelope(lengths).astype(np.int32), 40).max()) // 40 + 1
    assert lengths.sum(1).mean() / (rows * 40) > 0.95
