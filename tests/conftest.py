import json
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
from filelock import FileLock

from casejax import load
from casejax.cli.main import run
from casejax.training.train import train
from tests.toy import settings_for, write_corpus

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder of this test run that all of its workers share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared):
    os.environ |= {"CASEJAX_CACHE": str(shared / "cache")}
    for option, value in (
        ("compilation_cache_dir", str(shared / "programs")),
        ("persistent_cache_min_compile_time_secs", 0.05),
    ):
        jax.config.update(f"jax_{option}", value)
        os.environ[f"JAX_{option.upper()}"] = str(value)


@pytest.fixture(scope="session", autouse=True)
def tables_of_questions():
    """The toy corpus is too small to get them by default, and they must be tested too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("casejax.systems.channels.FEW_QUESTIONS", 1)
        yield


@pytest.fixture(scope="session")
def toy(shared):
    """A `[data]` section for the toy corpus."""
    with FileLock(shared / "toy.lock"):
        if not (shared / "toy").exists():
            (shared / "toy").mkdir()
            (shared / "toy.json").write_text(json.dumps(write_corpus(shared / "toy")))
    return json.loads((shared / "toy.json").read_text())


def trained_once(settings, out):
    with FileLock(out.with_suffix(".lock")):
        train(settings, out)
    return out


@pytest.fixture(scope="session")
def gated_run(toy, shared):
    return trained_once(settings_for(toy, "case-gated", finetune_epochs=2), shared / "gated")


@pytest.fixture(scope="session")
def gated(gated_run):
    return load(gated_run)


@pytest.fixture(scope="session")
def case_cc(toy, shared):
    return load(trained_once(settings_for(toy, "case-cc", epochs=2, finetune_epochs=2), shared / "case-cc"))


@pytest.fixture
def optimised():
    """JAX's caches in memory ignore the level of optimisation, and the two levels round differently.

    They do heed the setting for rank promotion, so it keeps these programs apart. A warning is an error anyway.
    """
    jax.config.update("jax_disable_most_optimizations", False)
    jax.config.update("jax_numpy_rank_promotion", "warn")
    yield
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_numpy_rank_promotion", "raise")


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
