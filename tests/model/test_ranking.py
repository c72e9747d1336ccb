import numpy as np
import pytest

from casejax.model.ranking import rank


@pytest.mark.parametrize("answers", [7, 2000])
def test_the_ranking_is_that_of_a_stable_sort_under_any_temperature(answers):
    random = np.random.default_rng(0)
    logits, right = random.integers(-9, 9, (6, answers)).astype(np.float32), random.integers(0, answers, 6)
    found = rank(logits, 5, right, lambda behind: 1 - 0.01 * behind.min(-1, keepdims=True))
    order = np.argsort(-logits, axis=1, kind="stable")
    odds = np.exp(logits * (1 + 0.01 * np.ptp(logits, axis=1, keepdims=True)))
    np.testing.assert_array_equal(found.answers, order[:, :5])
    np.testing.assert_array_equal(found.ranks, 1 + (order == right[:, None]).argmax(1))
    expected = np.take_along_axis(odds / odds.sum(1, keepdims=True), order[:, :5], 1)
    np.testing.assert_allclose(found.probabilities, expected, rtol=1e-4)
