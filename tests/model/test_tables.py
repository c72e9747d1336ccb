import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

from casejax import cooccurrence_log_prior, make_table
from casejax.model.channels import log_evidence
from casejax.model.look_up import look_up
from casejax.model.tables import Own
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
    own = Own(jnp.array([[2]]), jnp.array([[[1.0], [0.0]]]))
    g = jnp.exp(cooccurrence_log_prior(table_of([[0, 0, 0], [0, 0, 1], [3, 1, 0]]), jnp.array([[1, 2]]), own)) - 1e-4
    np.testing.assert_allclose(g, [[0.75, 0.25, 0]], atol=1e-6)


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


@pytest.mark.parametrize(("slots", "piece"), [(0, 2), (1, 2), (3, 2), (0, 999), (3, 999)])
def test_the_sparse_look_up_and_its_gradient_equal_dense_ones(counts, slots, piece, monkeypatch):
    """With pieces wider than the table, runs are read whole, as an accelerator reads them."""
    monkeypatch.setattr("casejax.model.runs._PIECE", piece)
    monkeypatch.setattr("casejax.model.runs._PIECES_IN_CACHE", 7)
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
        own = Own(jnp.asarray(answers), jnp.asarray(taken))
    evidence = np.asarray(
        log_evidence(looked_up / (looked_up.sum(-1, keepdims=True) + 3), table.rarity[None, None]), np.float64
    )

    found, vjp = jax.vjp(
        jax.jit(lambda w: look_up(table, rows, w, log_evidence, jnp.zeros((11, 500)), own, 3.0)), weights
    )
    np.testing.assert_allclose(found, np.einsum("qk,qka->qa", weights, evidence), atol=1e-4)
    np.testing.assert_allclose(vjp(cotangent)[0], np.einsum("qa,qka->qk", cotangent, evidence), atol=1e-3)


def test_the_rough_logarithm_is_zero_at_zero_and_within_0_06():
    x = np.r_[0, np.logspace(-3, 5, 999)].astype(np.float32)
    rough = log_evidence(x, np.float32(1 / 50))
    assert rough[0] == 0
    assert np.abs(rough - np.log1p(x)).max() < 0.06
