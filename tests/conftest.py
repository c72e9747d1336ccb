import os

import hypothesis
import pytest

from casejax import load
from casejax.training.train import train
from tests.toy import settings_for, write_corpus

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CASEJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def tables_of_questions():
    """The toy corpus is too small to get them by default, and they must be tested too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("casejax.training.recipes.FEW_QUESTIONS", 1)
        yield


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """A `[data]` section for the toy corpus."""
    return write_corpus(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def gated_run(toy, tmp_path_factory):
    out = tmp_path_factory.mktemp("gated") / "run"
    train(settings_for(toy, "case-gated", finetune_epochs=2), out)
    return out


@pytest.fixture(scope="session")
def gated(gated_run):
    return load(gated_run)
