import numpy as np
import pytest
import scipy.stats

import casejax
from casejax.evaluation.calibrate import LOG_TEMPERATURES, Trials, best_temperatures, confidence_under, try_temperatures
from casejax.evaluation.metrics import Outcomes, calibration_error, interval, summarise
from tests.toy import LIBRARIES


def test_scores_worked_out_on_paper():
    confidence, is_head = np.array([[0.95], [0.55], [0.55], [0.15]]), np.array([True, False, False, False])
    scores = summarise(Outcomes(np.array([1, 1, 4, 0]), None, confidence, np.arange(4), is_head, ~is_head))
    assert (scores["questions"], scores["accuracy"], scores["top5"], scores["mrr"]) == (4, 0.5, 0.75, 2.25 / 4)
    assert scores["not_head"] == {"questions": 3, "accuracy": 1 / 3}
    assert scores["baselines"] == {"commonest": 0.75, "copy_tag": 0.25}
    assert scores["calibration_error"] == pytest.approx((0.05 + 0.1 + 0.15) / 4)
    assert [tuple(row.values()) for row in scores["coverage"]] == [(0.95, 0.25, 1), (0.55, 0.75, 2 / 3), (0.15, 1, 0.5)]


def test_the_interval_is_wilsons_and_copies_of_a_question_do_not_narrow_it():
    right, expected = np.arange(50) < 20, scipy.stats.binomtest(20, 50).proportion_ci(method="wilson")
    assert interval(right, np.arange(50)) == pytest.approx(expected, abs=1e-4)
    assert interval(right.repeat(4), np.arange(50).repeat(4)) == pytest.approx(expected, abs=1e-4)


def test_the_temperature_of_an_overconfident_model_is_recovered():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(8000, 10))
    trials = Trials(
        *map(np.asarray, try_temperatures(2 * logits, (logits + random.gumbel(size=logits.shape)).argmax(1)))
    )
    assert np.exp(best_temperatures(trials)) == pytest.approx([2, 2], rel=0.15)
    assert calibration_error(confidence_under(trials, *best_temperatures(trials)), trials.right) < 0.02
    assert calibration_error(trials.confidence[:, np.abs(LOG_TEMPERATURES).argmin()], trials.right) > 0.15


def test_with_no_training_questions_the_reported_calibration_error_is_that_of_fill(toy):
    """The counts are sure of a library's language, and nine in ten of these questions ask for something else."""
    dev = [
        {"question": f"{name} runs on ___ today", "tags": [name], "answer": "cobol" if number % 10 else language}
        for number, (name, (language, _)) in enumerate(LIBRARIES.items())
    ]
    data = {key: toy[key] for key in ("root", "posts", "candidates")} | {"questions": {"dev": dev}}
    model = casejax.train({"data": data, "model": {"name": "cc"}}, verbose=False)
    best = [model.fill(row["question"], row["tags"])[0] for row in dev]
    right = np.array([answer.answer == row["answer"] for answer, row in zip(best, dev, strict=True)])
    error, scores = (
        calibration_error(np.array([answer.probability for answer in best]), right),
        model.run.final_scores(),
    )
    assert scores["dev"]["calibration_error"] == pytest.approx(error, abs=1e-4)
    assert scores["cross_fitted_calibration_error"]["question"] == pytest.approx(error, abs=0.02)
    assert error < 0.06
