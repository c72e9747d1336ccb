import numpy as np
import pytest

from casejax.evaluation.significance import sign_test, standings


def test_a_lead_that_comes_from_one_head_tag_gets_no_star():
    right = {"ahead": np.arange(30)[None] < 20, "behind": np.arange(30)[None] < 0}
    together = standings(right, np.arange(30) // 20)["ahead"]["next_best"]
    assert (together["p"], together["p_by_group"], together["significant"]) == (2 / 2**20, 1, False)
    assert standings(right, np.arange(30) // 2)["ahead"]["next_best"]["significant"]


def test_systems_that_never_disagree_do_not_differ():
    assert sign_test(0, 0) == 1


def test_each_system_meets_the_next_best():
    first = np.arange(10)[None]
    table = standings({"poor": first < 1, "good": first < 9, "fair": (first < 1) | (first == 9)}, np.arange(10))
    assert list(table) == ["good", "fair", "poor"]
    assert table["good"]["next_best"] == {
        "system": "fair",
        "wins": 8,
        "losses": 1,
        "p": pytest.approx(20 / 512),
        "p_by_group": pytest.approx(20 / 512),
        "significant": True,
    }
    assert table["fair"]["next_best"] == {
        "system": "poor",
        "wins": 1,
        "losses": 0,
        "p": 1,
        "p_by_group": 1,
        "significant": False,
    }
    assert table["poor"]["next_best"] is None


def test_seeds_give_a_mean_and_a_deviation_and_a_losing_first_seed_no_star():
    seeds = np.arange(10) < np.array([[0], [10], [10], [10]])
    score = standings({"shaky": seeds, "steady": np.arange(10)[None] < 7}, np.arange(10))["shaky"]
    assert (score["accuracy"], score["deviation"], score["by_seed"]) == (0.75, 0.5, [0, 1, 1, 1])
    assert score["next_best"]["p"] < 0.05
    assert not score["next_best"]["significant"]
