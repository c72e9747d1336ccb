import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from casejax.data.packing import envelope, lay_out, spread, stratify


@given(arrays(np.int16, array_shapes(min_dims=2, max_dims=2, max_side=30), elements=st.integers(0, 40)))
def test_one_layout_fits_every_batch_without_overlap_or_a_broken_segment(batches):
    layout = lay_out(envelope(batches), int(batches.max()))
    for lengths in batches:
        starts = layout.place(lengths)
        places, segments, _ = spread(starts, lengths)
        assert len(set(places)) == lengths.sum()
        assert (places // layout.steps == starts[segments] // layout.steps).all()
        assert places.max(initial=0) < layout.rows * layout.steps


@given(st.lists(st.integers(1, 50), min_size=1), st.integers(1, 9))
def test_dealing_gives_out_each_item_once_and_evenly(sizes, batches):
    hands = stratify(np.arange(len(sizes)), np.array(sizes, np.uint16), batches, np.random.default_rng(0))
    assert sorted(hands[hands >= 0]) == list(range(len(sizes)))
    assert np.ptp(np.append(sizes, 0)[hands].sum(1)) <= max(sizes)


def test_rows_are_nearly_full():
    sizes = np.minimum(np.random.default_rng(0).geometric(0.15, 20_000), 40).astype(np.uint16)
    lengths = sizes.astype(np.int16)[stratify(np.arange(len(sizes)), sizes, 50, np.random.default_rng(0))]
    layout = lay_out(envelope(lengths), 40)
    assert lengths.sum(1).mean() / (layout.rows * layout.steps) > 0.95
