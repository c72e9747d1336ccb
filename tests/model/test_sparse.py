import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

from casejax import InputError, LeaveOneOut, cooccurrence_log_prior, make_table, tag_counts
from casejax.model.gated import linear_log1p
from casejax.model.sparse import add_rows, row_totals
from casejax.training.gradients import for_training
from tests.reference import dense_table


def table_of(counts):
    sparse = scipy.sparse.csr_array(np.asarray(counts))
    return make_table(sparse.indptr, sparse.indices, sparse.data, sparse.shape[1])


def test_the_prior_is_the_papers_formula():
    table = table_of([[0, 0, 0], [6, 2, 0], [1, 0, 3]])
    g = jnp.exp(cooccurrence_log_prior(table, jnp.array([[1, 0], [1, 2], [0, 0]]))) - 1e-4
    # 6/8 and 2/8; their means with 1/4, 0 and 3/4; and flat without a tag.
    np.testing.assert_allclose(g, [[0.75, 0.25, 0], [0.5, 0.125, 0.375], [0, 0, 0]], atol=1e-6)


def test_a_tag_whose_only_count_is_left_out_is_unknown():
    own = LeaveOneOut(jnp.array([[2]]), jnp.array([[[1.0], [0.0]]]))
    g = jnp.exp(cooccurrence_log_prior(table_of([[0, 0, 0], [0, 0, 1], [3, 1, 0]]), jnp.array([[1, 2]]), own)) - 1e-4
    np.testing.assert_allclose(g, [[0.75, 0.25, 0]], atol=1e-6)


def test_a_tag_beyond_the_table_gives_a_flat_prior():
    log_g = cooccurrence_log_prior(table_of([[0, 0, 0], [6, 2, 0]]), jnp.array([[2], [99], [-1]]))
    np.testing.assert_allclose(log_g, np.full((3, 3), np.log(1e-4)), rtol=1e-6)


def test_with_no_floor_the_prior_is_unsmoothed_and_finite():
    log_g = cooccurrence_log_prior(table_of([[0, 0, 0], [6, 2, 0]]), jnp.array([[1], [0]]), floor=0)
    np.testing.assert_allclose(jax.nn.softmax(log_g), [[0.75, 0.25, 0], [1 / 3] * 3], atol=1e-7)


def test_with_no_floor_an_answer_whose_counts_are_all_left_out_is_like_one_never_counted():
    counts = np.random.default_rng(0).integers(1, 99, (301, 8)) * (np.arange(301) > 0)[:, None]
    counts[1:, :2] = 1, 0
    own = LeaveOneOut(jnp.zeros((100, 2), int), jnp.zeros((100, 3, 2)).at[..., 0].set(1))
    table = table_of(counts)
    assert len(table.dense) == 301
    log_g = cooccurrence_log_prior(table, jnp.arange(1, 301).reshape(100, 3), own, floor=0)
    np.testing.assert_array_equal(log_g[:, 0], log_g[:, 1])


@pytest.mark.parametrize(
    ("starts", "answers", "counts", "cause"),
    [
        ([0, 1], [0], [1], "row 0 .* must be empty"),
        ([0, 0, 1], [3], [1], "from 0 to 2"),
        ([0, 0, 1], [0], [-1], "not negative"),
        ([0, 0, 2], [0], [1], "starts must rise"),
    ],
)
def test_a_table_that_would_give_wrong_priors_is_refused(starts, answers, counts, cause):
    with pytest.raises(InputError, match=cause):
        make_table(starts, answers, counts, size=3)


def test_repeated_cells_add_up_and_come_back_less_what_is_left_out():
    table = make_table([0, 0, 3, 4], [2, 0, 2, 1], [1, 5, 2, 7], size=3)
    left_out = LeaveOneOut(jnp.array([[2]]), jnp.array([[[1], [0]]]))
    assert tag_counts(table, jnp.array([[1, 2]]), left_out).tolist() == [[[5, 0, 2], [0, 7, 0]]]


@pytest.fixture(scope="module")
def counts():
    """A few rows hold nearly every answer, and most hold a few."""
    random = np.random.default_rng(0)
    density = np.r_[0, [0.9] * 3, [0.01] * 196][:, None]
    return random.integers(1, 9, (200, 500)) * (random.random((200, 500)) < density)


def test_no_row_is_cut_and_memory_follows_the_counts(counts):
    table = table_of(counts)
    np.testing.assert_array_equal(dense_table(table), counts)
    assert table.width > 0
    assert 3 < len(table.dense) <= 6 * np.count_nonzero(counts) / 500 + 1


@pytest.mark.parametrize(
    ("slots", "form"), [(0, "cpu"), (3, "cpu"), (1, "cpu training"), (3, "accelerator"), (3, "accelerator training")]
)
def test_the_sum_of_rows_and_its_gradient_equal_dense_ones(counts, slots, form, monkeypatch, as_accelerator, optimised):
    monkeypatch.setattr("casejax.model.backends.sparse_rows._BLOCK", 2)
    monkeypatch.setattr("casejax.model.backends.sparse_rows._BLOCKS_IN_CACHE", 7)
    if "accelerator" in form:
        as_accelerator()
    random, table = np.random.default_rng(1), table_of(counts)
    assert table.width > 2
    rows = np.column_stack([random.integers(0, 4, 11), random.integers(0, 200, (11, 3))])
    weights, cotangent = (
        random.normal(size=(11, 4)).astype(np.float32),
        random.normal(size=(11, 500)).astype(np.float32),
    )
    looked_up, own = counts[rows].astype(np.float32), None
    if slots:
        answers = np.argsort(-looked_up[:, 1:].sum(1))[:, :slots]
        taken = np.minimum(np.take_along_axis(looked_up, answers[:, None], -1), 2)
        np.subtract.at(looked_up, (np.arange(11)[:, None, None], np.arange(4)[:, None], answers[:, None]), taken)
        own = LeaveOneOut(jnp.asarray(answers), jnp.asarray(taken))
    evidence = np.asarray(linear_log1p(looked_up / (looked_up.sum(-1, keepdims=True) + 3)), np.float64)

    table, divisors = for_training(table, "float32") if "training" in form else table, row_totals(table, rows, own) + 3
    found, vjp = jax.vjp(
        jax.jit(lambda w: add_rows(jnp.zeros((11, 500)), w, table, rows, divisors, own, linear_log1p)), weights
    )
    np.testing.assert_allclose(found, np.einsum("qk,qka->qa", weights, evidence), atol=1e-4)
    np.testing.assert_allclose(vjp(cotangent)[0], np.einsum("qa,qka->qk", cotangent, evidence), atol=1e-3)


def test_an_accelerators_look_up_needs_no_fusion_to_stay_small_and_gathers_no_windows(counts, as_accelerator):
    as_accelerator()
    questions, keys, table = 64, 96, for_training(table_of(np.pad(counts, ((0, 0), (0, 500)))), "float32")
    rows, ones = np.ones((questions, keys), np.int32), np.ones((questions, keys), np.float32)

    def loss(weights, table, rows):
        return jax.nn.logsumexp(add_rows(jnp.zeros((questions, 1000)), weights, table, rows, ones, None, linear_log1p))

    lowered = jax.jit(jax.grad(loss)).lower(ones, table, rows)
    unfused = lowered.compile({"xla_disable_hlo_passes": "fusion"})
    assert unfused.memory_analysis().temp_size_in_bytes < 4 * questions * keys * 1000 / 2
    gathers = re.findall(r"slice_sizes = array<i64: (.*?)>.*?: \(tensor<(.*?)x[a-z]", lowered.as_text())
    assert gathers
    for sizes, shape in gathers:
        assert all(size in ("1", whole) for size, whole in zip(sizes.split(", "), shape.split("x"), strict=True))


def test_the_linear_logarithm_is_zero_at_zero_and_within_0_06():
    x = np.r_[0, np.logspace(-3, 5, 999)].astype(np.float32)
    rough = linear_log1p(x)
    assert rough[0] == 0
    assert np.abs(rough - np.log1p(x)).max() < 0.06
