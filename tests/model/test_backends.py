"""Each shortcut against its plain form. Sparse rows, blocks of texts and the top k are tested with their callers."""

import jax
import numpy as np
import pytest

from casejax.model.backends.products import matmul, transpose
from casejax.model.backends.sweeps import gather_apart, sigmoid

X = np.random.default_rng(0).normal(size=(4, 24, 5)).astype(np.float32)


@pytest.mark.parametrize("is_accelerator", [False, True])
def test_products_with_a_vector(as_accelerator, is_accelerator):
    if is_accelerator:
        as_accelerator()
    for a, b in (X[0, :1], X[1].T), (X[0], X[1, 0]), (X[0], X[1].T):
        np.testing.assert_allclose(matmul(a, b), a @ b, atol=1e-5)


def test_the_transpose_in_blocks():
    np.testing.assert_array_equal(transpose(X), X.reshape(-1, 5).T)


def test_the_sigmoid():
    np.testing.assert_allclose(sigmoid(9 * X), jax.nn.sigmoid(9 * X), atol=1e-6)


def test_the_gather():
    np.testing.assert_array_equal(gather_apart(jax.numpy.asarray(X[0]), np.array([[3, 0]])), X[0][[[3, 0]]])
