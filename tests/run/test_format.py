from pathlib import Path

import pytest

import casejax
from casejax.evaluation import outcomes
from casejax.run.folder import RunFolder

SAVED = Path(__file__).parent / "format-1"


def test_a_run_of_format_1_still_gives_the_answers_that_it_gave():
    """The folder is `case-gated` on the toy corpus. Never train it again: that it stays as saved is the test."""
    model, run = casejax.load(SAVED), RunFolder(SAVED)
    for split in "test", "test-posts":
        found, saved = outcomes(model, run.questions()[split], split == "test-posts"), run.final_scores()[split]
        assert (found.ranks == 1).mean() == pytest.approx(saved["accuracy"], abs=0.01)
        assert found.probabilities[:, 0].min() == pytest.approx(saved["coverage"][-1]["threshold"], rel=1e-3)
        assert found.probabilities[:, 0].max() >= saved["coverage"][0]["threshold"] * 0.999
