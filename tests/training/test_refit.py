import json

import numpy as np
import pytest

import casejax
from tests.toy import flags, settings_for


def test_a_refit_learns_the_held_out_text_and_keeps_the_scores_and_calibration_from_before(toy, tmp_path, command):
    settings = settings_for(toy, "cc")
    before = casejax.train(settings, verbose=False)
    words = "train", "--refit", "--out", tmp_path, *flags(settings)
    assert "These scores are from before the refit." in command(*words)
    refit = casejax.load(tmp_path)

    held_out = sum(map(len, before.run.questions().values()))
    assert sum(refit.run.description().mentions) >= sum(before.run.description().mentions) + held_out
    assert not any(refit.run.questions().values())
    assert np.any(before.params.log_temperature)
    np.testing.assert_array_equal(refit.params.log_temperature, before.params.log_temperature)
    scores = json.loads(command("eval", tmp_path, "--json"))
    assert (scores["mrr"], scores["measured"]) == (before.evaluate()["mrr"], "before the refit")
    assert "before the refit" in command(*words), "a second call trains nothing"

    text, tags, answer, _ = before.run.questions()["test"][0]
    assert refit.evaluate([{"question": text, "tags": tags, "answer": answer}])["trained_on"] == 1
    assert "give --questions" in command("eval", tmp_path, "--report", tmp_path / "report.html", status=2)
    with pytest.raises(casejax.InputError, match="no held-out text to score other weights"):
        refit.with_params(refit.params.replace(log_temperature=np.zeros((3, 2), np.float32))).evaluate()
