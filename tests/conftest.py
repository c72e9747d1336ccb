import os

# Before JAX is imported, and for the commands that the tests start. Compiling is most of the tests' time, so XLA
# optimises little; the tests that use the fixture `optimised` check what users run.
os.environ |= {
    "JAX_NUMPY_DTYPE_PROMOTION": "strict",
    "JAX_NUMPY_RANK_PROMOTION": "raise",
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "true",
}

import hypothesis
import jax
import pytest

from casejax import load
from casejax.cli.main import run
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
        patch.setattr("casejax.systems.recipes.FEW_QUESTIONS", 1)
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


@pytest.fixture(scope="session")
def case_cc(toy, tmp_path_factory):
    out = tmp_path_factory.mktemp("case-cc") / "run"
    train(settings_for(toy, "case-cc", epochs=2, finetune_epochs=2), out)
    return load(out)


@pytest.fixture
def optimised():
    """Only functions that are first compiled inside the test are affected."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def as_accelerator(monkeypatch):
    """Call it, and functions that are first traced afterwards take an accelerator's branches."""

    def by_platform(*arguments, cpu, accelerator):
        return accelerator(*arguments)

    return lambda: monkeypatch.setattr("casejax.model.backends.by_platform", by_platform)


@pytest.fixture
def command(capfd):
    """Runs a command. Returns its output, or if it should fail, its message."""

    def call(*words, status=0):
        assert run([str(word) for word in words]) == status, capfd.readouterr().err
        out, err = capfd.readouterr()
        return err if status else out

    return call
