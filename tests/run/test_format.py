"""`released/` holds runs saved by casejax 0.1, in format 1. That they stay as saved is the test: never retrain them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import casejax

RELEASED = Path(__file__).parent / "released"
SYSTEMS = "gated-large", "gated-small", "gated-pretrained", "case-cc", "case-se", "cc", "3-gram", "mf-e-ld", "ga-sd"


def unpack(name, folder):
    shutil.unpack_archive(RELEASED / f"{name}.zip", folder)
    return folder / "run"


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_released_run_keeps_its_log_probabilities(name, tmp_path):
    model = casejax.load(unpack(name, tmp_path))
    expected = json.loads((tmp_path / "expected.json").read_text())
    batch = model.encode(*zip(*expected["questions"], strict=True))
    assert model.answers == expected["answers"]
    np.testing.assert_allclose(casejax.predict(model.params, model.tables, batch), expected["log_probs"], atol=1e-4)
