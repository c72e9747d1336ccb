import numpy as np
import pytest
from scipy.stats import binomtest

from casejax.evaluation.significance import mcnemar, standings


@pytest.mark.parametrize(
    ("wins", "losses"), [(1, 0), (0, 6), (3, 3), (4, 3), (21, 9), (130, 171), (2600, 2400), (900, 100)]
)
def test_mcnemar_is_scipys_exact_binomial_test(wins, losses):
    assert mcnemar(wins, losses) == pytest.approx(binomtest(wins, wins + losses).pvalue, rel=1e-9, abs=0)


def test_systems_that_never_disagree_do_not_differ():
    assert mcnemar(0, 0) == 1


def test_each_system_meets_the_next_best():
    first = np.arange(10)[None]
    table = standings({"poor": first < 1, "good": first < 9, "fair": (first < 1) | (first == 9)}, np.arange(10))
    assert list(table) == ["good", "fair", "poor"]
    assert table["good"]["next_best"] == {"system": "fair", "wins": 8, "losses": 1, "p": 20 / 512, "significant": True}
    assert table["fair"]["next_best"] == {"system": "poor", "wins": 1, "losses": 0, "p": 1, "significant": False}
    assert table["poor"]["next_best"] is None


def test_seeds_give_a_mean_and_a_deviation_and_a_losing_first_seed_no_star():
    seeds = np.arange(10) < np.array([[0], [10], [10], [10]])
    score = standings({"shaky": seeds, "steady": np.arange(10)[None] < 7}, np.arange(10))["shaky"]
    assert (score["accuracy"], score["deviation"], score["by_seed"]) == (0.75, 0.5, [0, 1, 1, 1])
    assert score["next_best"]["p"] < 0.05
    assert not score["next_best"]["significant"]
