import errno
import os
import shutil
import signal
import time
from argparse import Namespace
from unittest.mock import create_autospec

import jax
import numpy as np
import pytest
from jax._src.clusters import ClusterEnv

from casejax import InputError, load
from casejax.cli.hosts import join_hosts
from casejax.errors import Interrupted, TrainingError
from casejax.evaluation.score import score_splits
from casejax.run.checkpoints import Checkpoints
from casejax.run.folder import RunFolder
from casejax.run.metrics import Metrics, read_metrics
from casejax.support import parallel
from casejax.support.files import checksum, checksums
from casejax.training import stages
from casejax.training.train import train
from tests.run.hosts import flags_of_two_hosts
from tests.toy import finish, flags, settings_for, start


@pytest.fixture(scope="module")
def settings(toy):
    return settings_for(toy, "case-cc", epochs=2, finetune_epochs=2)


@pytest.fixture(scope="module")
def uninterrupted(case_cc):
    return case_cc.run.path


@pytest.fixture(scope="module")
def stopped(settings, tmp_path_factory):
    """A run that was sent SIGTERM, carried on, and was sent Ctrl-C, each time at the end of an epoch."""
    out, write = tmp_path_factory.mktemp("stopped"), Metrics.write
    for number in signal.SIGTERM, signal.SIGINT:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted, match="stopped and saved"):
            patch.setattr(
                Metrics, "write", lambda *record, number=number: (write(*record), os.kill(os.getpid(), number))
            )
            train(settings, out)
    return out


def assert_same_run(run, expected, **tolerance):
    compare = np.testing.assert_allclose if tolerance else np.testing.assert_array_equal
    jax.tree.map(lambda a, b: compare(a, b, **tolerance), load(run).params, load(expected).params)
    epochs = [[record["step"] for record in read_metrics(folder) if "dev" in record] for folder in (run, expected)]
    assert epochs[0] == epochs[1]


def wait_for(folder, pattern, process):
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def test_kill_9_while_preparing_saving_and_training_changes_nothing(settings, uninterrupted, tmp_path):
    command = "train", "--out", tmp_path / "run", *flags(settings)
    first_stage = [record["step"] for record in read_metrics(uninterrupted) if record["stage"] == stages.POSTS]
    sealed = f"run/checkpoints/{first_stage[-1]:09}/checksums.json"
    for moments in ["cache/prepared/.draft-*"], [sealed, "run/checkpoints/*tmp*"]:
        process = start(*command, "--train.checkpoint_seconds", 0, CASEJAX_CACHE=str(tmp_path / "cache"))
        for moment in moments:
            wait_for(tmp_path, moment, process)
        process.kill()
        finish(process, -signal.SIGKILL)
    with RunFolder(tmp_path / "run").locked(), pytest.raises(InputError, match="another process"):
        train(settings, tmp_path / "run")
    _, log = finish(start(*command, CASEJAX_CACHE=str(tmp_path / "cache")))
    assert "carrying on from step" in log
    assert "training on 1 x cpu, in float32" in log
    assert "\x1b" not in log
    assert_same_run(tmp_path / "run", uninterrupted)


def test_a_damaged_newest_checkpoint_falls_back_on_the_one_before(settings, stopped, uninterrupted, tmp_path, caplog):
    run = shutil.copytree(stopped, tmp_path / "run")
    _, newest = sorted((run / "checkpoints").iterdir())
    largest = max((path for path in newest.rglob("d/*") if path.is_file()), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100] + bytes(999) + largest.read_bytes()[1099:])
    with pytest.raises(InputError, match="has not finished training"):
        load(run)
    train(settings, run)
    assert f"{newest} is damaged" in caplog.text
    assert_same_run(run, uninterrupted)
    assert [path.name for path in run.glob("damaged-checkpoints/*/*")] == [newest.name]


@pytest.mark.parametrize("reader", ["casejax.support.files.checksum", "casejax.run.checkpoints.load_arrays"])
def test_a_read_error_stops_the_run_and_deletes_nothing(settings, stopped, tmp_path, monkeypatch, reader):
    run = shutil.copytree(stopped, tmp_path / "run")
    before = checksums(run / "checkpoints", run)

    def read(path):
        if "checkpoints" in path.parts:
            raise OSError(errno.EIO, "Input/output error")
        return checksum(path)

    with (
        monkeypatch.context() as patch,
        pytest.raises(TrainingError, match=r"Input/output error\. Nothing was changed"),
    ):
        patch.setattr(reader, read)
        train(settings, run)
    assert checksums(run / "checkpoints", run) == before


def test_a_full_disk_keeps_the_last_good_state(settings, stopped, tmp_path):
    run = shutil.copytree(stopped, tmp_path / "run")
    before = Checkpoints(run).restore()[0]

    no_room = "sh", "-c", 'ulimit -f 16 && exec "$@"', "sh"
    read_programs_only = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "999"}
    process = start("train", "--out", run, *flags(settings), prefix=no_room, **read_programs_only)
    _, log = finish(process, 1)
    assert os.strerror(errno.EFBIG) in log
    assert "is intact" in log
    assert "Traceback" not in log
    assert Checkpoints(run).restore()[0] == before


def test_a_loss_that_turns_nan_stops_and_is_never_saved(toy, tmp_path, monkeypatch):
    monkeypatch.setitem(stages._ADAGRAD_MULTIPLIERS, stages.FINETUNE, float("nan"))
    with pytest.raises(TrainingError, match="the loss turned nan"):
        train(settings_for(toy, "case-cc"), tmp_path)
    assert Checkpoints(tmp_path).restore()[0].stage == 0


def test_a_run_is_never_overwritten(settings, toy, uninterrupted, tmp_path):
    scores = RunFolder(uninterrupted).final_scores()
    with pytest.raises(InputError, match=r"another config \(train.seed was 0\)"):
        train(settings | {"train": settings["train"] | {"seed": 1}}, uninterrupted)
    for key in "epochs", "finetune_epochs":
        with pytest.raises(InputError, match=f"another config .*train.{key} was"):
            train(settings | {"train": settings["train"] | {key: 0}}, uninterrupted)
    moved = settings | {"data": toy | {"root": str(shutil.copytree(toy["root"], tmp_path / "data"))}}
    assert train(moved, uninterrupted) == scores
    with (tmp_path / "data" / "related.csv").open("a") as file:
        file.write("libaa,perl,1\n")
    with pytest.raises(InputError, match="other data"):
        train(moved, uninterrupted)
    with pytest.raises(InputError, match="not a run"):
        train(settings, tmp_path / "data")
    with pytest.raises(InputError, match="URL must start with"):
        train(settings, "other://bucket/run")


def two_hosts(settings, out, **second_environment):
    """The second host can neither read nor write at its --out."""
    first, second = flags_of_two_hosts()
    return [
        start("train", "--out", out, *first, *flags(settings)),
        start("train", "--out", f"{os.devnull}/run", *second, *flags(settings), **second_environment),
    ]


def test_two_hosts_carry_on_from_one_hosts_checkpoint_to_the_same_result(settings, stopped, uninterrupted, tmp_path):
    run = shutil.copytree(stopped, tmp_path / "run")
    outputs = [finish(host)[0] for host in two_hosts(settings, run, CASEJAX_CACHE=str(tmp_path / "cache"))]
    assert ["accuracy" in out for out in outputs] == [True, False]
    assert_same_run(run, uninterrupted, atol=2e-3)
    # Each host scored half of the questions. One process that scores them all must agree.
    folder = RunFolder(run)
    alone = score_splits(load(run), folder.questions(), folder.description().commonest)
    for split in folder.questions():
        scores = alone[split]
        for name in "questions", "accuracy", "mrr", "calibration_error":
            assert folder.final_scores()[split][name] == pytest.approx(scores[name], abs=1e-4)


def test_all_hosts_stop_on_the_same_step(settings, tmp_path):
    hosts = two_hosts(settings_for(settings["data"], "window", epochs=99, batch_size=8), tmp_path)
    wait_for(tmp_path, "tensorboard", hosts[0])
    while not read_metrics(tmp_path):
        time.sleep(0.05)
    hosts[1].terminate()
    messages = [[line for line in finish(host, 130)[1].splitlines() if "stopped" in line] for host in hosts]
    step = Checkpoints(tmp_path).restore()[0].step
    assert messages == [[f"casejax: stopped and saved at step {step} of posts; the same command carries on"]] * 2


def test_all_hosts_stop_when_the_first_refuses_the_run(settings, uninterrupted):
    first, second = two_hosts(settings | {"train": settings["train"] | {"seed": 1}}, uninterrupted)
    assert "another config" in finish(first, 2)[1]
    assert "another host could not go on" in finish(second, 1)[1]


def test_a_host_whose_data_is_not_the_firsts_is_refused(toy, tmp_path, monkeypatch):
    def from_leader(work, shape):
        return work() | {"the data": "other"} if shape == dict[str, str] else work()

    monkeypatch.setattr("casejax.training.train.from_leader", from_leader)
    with pytest.raises(InputError, match="differs from the first in the data:"):
        train(settings_for(toy, "cc"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_sigterm_stops_all_hosts_during_preparation(settings, tmp_path):
    os.mkfifo(tmp_path / "posts.csv")  # preparation waits on it for ever
    hosts = two_hosts({"data": {"posts": [tmp_path / "posts.csv"]}}, tmp_path / "run")
    with (tmp_path / "posts.csv").open("w"):
        hosts[0].terminate()
        finish(hosts[0], -signal.SIGTERM)
        hosts[1].communicate(timeout=100)
    assert hosts[1].returncode


def test_hosts_cache_no_programs_and_a_coordinator_listens_on_the_clusters_address_alone(monkeypatch):
    joined, configured = {}, {}
    detect = "jax._src.clusters.ClusterEnv.auto_detect_unset_distributed_params"
    monkeypatch.setattr(
        detect,
        create_autospec(ClusterEnv.auto_detect_unset_distributed_params, return_value=("127.0.0.1:9", 2, 0, None)),
    )
    monkeypatch.setattr("jax.distributed.initialize", lambda *_, **options: joined.update(options))
    monkeypatch.setattr("casejax.cli.hosts.keep_stdout_for_results", lambda: None)
    monkeypatch.setattr("jax.config.update", configured.__setitem__)
    join_hosts(Namespace(coordinator=None, processes=None, process_id=None, distributed=True))
    assert joined["coordinator_bind_address"] == "127.0.0.1:9"
    assert configured["jax_enable_compilation_cache"] is False


def test_a_killed_worker_is_one_message():
    with pytest.raises(TrainingError, match="worker process was killed"), parallel.processes(2) as map_parts:
        list(map_parts(os._exit, [1]))
