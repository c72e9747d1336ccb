import jax
import numpy as np
import pytest

from casejax.model.predict import rank


@pytest.mark.parametrize("answers", [3, 3001])
def test_ranking_matches_a_stable_sort_even_with_ties(answers):
    logits = np.random.default_rng(0).normal(size=(9, answers)).round(1).astype(np.float32)
    order = np.argsort(-logits, kind="stable")
    ranking = jax.jit(rank, static_argnums=1)(logits, 5, np.r_[-1, order[1:, 2]])
    np.testing.assert_array_equal(ranking.answers, order[:, :5])
    np.testing.assert_array_equal(ranking.ranks, [0] + [3] * 8)
    np.testing.assert_allclose(
        ranking.probabilities, np.take_along_axis(jax.nn.softmax(logits), order[:, :5], 1), rtol=1e-5
    )


def test_a_temperature_changes_the_probabilities_and_no_order():
    logits = np.random.default_rng(0).normal(size=(6, 2000)).astype(np.float32)
    plain, cooled = rank(logits, 5), rank(logits, 5, None, lambda behind: -behind.min(-1, keepdims=True))
    expected = jax.nn.softmax(logits * np.ptp(logits, axis=1, keepdims=True))
    np.testing.assert_array_equal(cooled.answers, plain.answers)
    np.testing.assert_allclose(cooled.probabilities, np.take_along_axis(expected, plain.answers, 1), rtol=1e-4)


@pytest.mark.parametrize("answers", [3, 3001])
def test_a_nan_among_the_logits_makes_the_answer_wrong(answers):
    logits = np.zeros((4, answers), np.float32)
    logits[0], logits[1, 0], logits[2, 2] = np.nan, np.nan, np.nan
    assert jax.jit(rank, static_argnums=1)(logits, 2, np.zeros(4, np.int32)).ranks.tolist() == [0, 0, 0, 1]
