import contextlib
import json
import os
import signal
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import casejax
from casejax import InputError
from casejax.errors import TrainingError
from casejax.run.checkpoints import Checkpoints, Position
from casejax.run.folder import RunFolder
from casejax.run.metrics import read_metrics
from casejax.support.remote import Remote
from casejax.training.train import train
from tests.run.conftest import S3_SECRET
from tests.toy import finish, flags, settings_for, start, untrained_model

TEXT = "libaa is a framework written in ___"


@pytest.fixture(scope="module")
def counts(toy):
    return settings_for(toy, "cc")


@pytest.fixture(scope="module")
def on_disk(counts):
    return casejax.train(counts, verbose=False)


@pytest.fixture
def trainer(on_disk, tmp_path, monkeypatch):
    """Call it with a URL and a name for a machine. It gives the checkpoints of a trainer there that has the run."""
    with contextlib.ExitStack() as locks:

        def begin(url, machine):
            monkeypatch.setenv("CASEJAX_CACHE", str(tmp_path / machine))
            run = RunFolder(url)
            locks.enter_context(run.locked())
            run.start(on_disk.run.description(), {})
            return Checkpoints(run.location, run.mirror)

        yield begin


def save(checkpoints, step):
    checkpoints.save(Position(step=step), {"weight": np.full(3, step)})


def steps_in(folder):
    return sorted({int(name.split("/")[1]) for name in folder.names() if name.startswith("checkpoints/")})


def losing_connection(patch, method, is_lost):
    """Makes a method of the Cloud Storage client fail for the keys that `is_lost` picks."""
    client = Remote("gs://bucket")._client()
    real = getattr(client, method)

    def call(*names, **options):
        if any(name.startswith("bucket/") and is_lost(name) for name in names):
            raise ConnectionError("lost http://127.0.0.1/key?Signature=hush")
        return real(*names, **options)

    patch.setattr(client, method, call)


def test_every_command_takes_urls(bucket, toy, on_disk, command):
    bucket.copy_in("data", Path(toy["root"]))
    data = "\n".join(f"{key} = {json.dumps(value)}" for key, value in (toy | {"root": f"{bucket.url}/data"}).items())
    config, run = bucket.write("c.toml", f'[model]\nname = "cc"\n[data]\n{data}'), f"{bucket.url}/run"
    scores = json.loads(command("train", "--config", config, "--out", run, "--json"))
    assert scores["test"] == on_disk.run.final_scores()["test"]
    assert json.loads(command("train", "--config", config, "--out", f"{run}/", "--json")) == scores

    saved = {name.removeprefix("run/"): bucket.read(name) for name in bucket.names() if name.startswith("run/")}
    others = saved.keys() - json.loads(saved["run.json"])["files"].keys()
    assert {name.partition("/")[0] for name in others} == {"run.json", "metrics.jsonl", "tensorboard"}
    assert not any(S3_SECRET.encode() in content for content in saved.values())

    (best,) = on_disk.fill(TEXT, "libaa")[:1]
    questions = bucket.write("q.csv", f"question,answer,tags\n{TEXT},{best.answer},libaa\n")
    evaluated = json.loads(command("eval", run, "--questions", questions, "--json"))
    assert (evaluated["split"], evaluated["accuracy"]) == ("q.csv", 1)
    assert json.loads(command("predict", run, "--input", questions))["answers"][0]["answer"] == best.answer
    assert f"{bucket.url}/no.csv does not exist" in command("predict", run, "--input", f"{bucket.url}/no.csv", status=2)
    assert f"{bucket.url}/data is not a run folder" in command("eval", f"{bucket.url}/data", status=2)
    assert "cannot be a URL" in command("eval", run, "--report", f"{bucket.url}/report.html", status=2)


def test_a_model_is_saved_loaded_and_started_from(gs, case_cc, toy, command):
    run = f"{gs.url}/run"
    case_cc.save(run)
    assert casejax.load(run).fill(TEXT, "libaa") == case_cc.fill(TEXT, "libaa")
    types = gs.write("types.csv", "entity,type\nruby,language\nperl,language\nmysql,database\n")
    assert json.loads(command("neighbors", run, "--types", types, "--json"))["entities"] == 3
    for target, cause in (run, "not empty"), (f"{run}/weights/copy", "part of the run"), (types, "not empty"):
        with pytest.raises(InputError, match=cause):
            case_cc.save(target)
    newer, _ = untrained_model({"data": toy, "train": {"init_from": run}})
    np.testing.assert_array_equal(newer.params.output.weight, case_cc.params.output.weight)


def test_compare_trains_systems_in_a_bucket(gs, counts, command, monkeypatch):
    for module in "evaluation.compare", "training.lineup":  # later tests would have to compile again
        monkeypatch.setattr(f"casejax.{module}.release_memory", lambda: None)
    table = json.loads(
        command("compare", "--systems", "cc", "--out", gs.url, "--json", *flags({"data": counts["data"]}))
    )
    assert table["systems"][0]["runs"] == [f"{gs.url}/cc"]
    assert json.loads(command("compare", f"{gs.url}/cc", "--json")) == table
    assert "other than these folds" in command("train", "--folds", 3, "--out", gs.url, *flags(counts), status=2)


def test_after_kill_9_a_machine_with_an_empty_cache_ends_with_the_same_weights(
    s3, toy, case_cc, tmp_path, monkeypatch, caplog
):
    settings = settings_for(toy, "case-cc", epochs=2, finetune_epochs=2)
    process = start("train", "--out", s3.url, *flags(settings), "--train.checkpoint_seconds", 0)
    while len(steps_in(s3)) < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    with pytest.raises(InputError, match="another process is training in s3://"):
        train(settings, s3.url)
    process.kill()
    finish(process, -signal.SIGKILL)

    monkeypatch.setenv("CASEJAX_CACHE", str(tmp_path))
    with caplog.at_level("INFO", "casejax"):
        model = casejax.train(settings, s3.url, verbose=False)
    assert "carrying on from step" in caplog.text
    jax.tree.map(np.testing.assert_array_equal, model.params, case_cc.params)
    steps = [[record["step"] for record in read_metrics(each.run.path)] for each in (model, case_cc)]
    assert steps[0] == steps[1]
    assert not steps_in(s3)


@pytest.mark.parametrize("lost", ["vocabulary.json", "scores.json"])
def test_a_run_whose_upload_failed_is_unfinished_and_carries_on(gs, counts, on_disk, monkeypatch, lost):
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match=r"could not write in gs://.*/key\. What"):
        losing_connection(patch, "put_file", lambda key: key.endswith(lost))
        train(counts, gs.url)
    with pytest.raises(InputError, match="has not finished"):
        casejax.load(gs.url)
    model = casejax.train(counts, gs.url, verbose=False)
    assert model.fill(TEXT, "libaa") == on_disk.fill(TEXT, "libaa")
    assert {name for name in gs.names() if name.startswith("weights/")} <= model.run.description().files.keys()


def test_checkpoints_survive_a_failed_upload_and_a_failed_download(gs, trainer, monkeypatch, caplog):
    first = trainer(gs.url, "first")
    for step in 1, 2, 3:
        save(first, step)
    assert steps_in(gs) == [2, 3]
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match="could not write"):
        losing_connection(patch, "put_file", lambda key: key.endswith("position.json"))
        save(first, 4)
    assert steps_in(gs) == [2, 3, 4]
    assert "checkpoints/000000004/checksums.json" not in gs.names()

    second, before = trainer(gs.url, "second"), gs.contents()
    with monkeypatch.context() as patch, pytest.raises(InputError, match="could not read gs://"):
        losing_connection(patch, "get_file", lambda key: "000000003" in key)
        second.restore()
    assert gs.contents() == before
    position, arrays = second.restore()
    assert (position.step, arrays["weight"].tolist()) == (3, [3, 3, 3])
    assert f"{gs.url}/checkpoints/000000004 is damaged or incomplete" in caplog.text
    save(second, 4)
    assert steps_in(gs) == [3, 4]
    assert any(name.startswith("damaged-checkpoints/000000004") for name in gs.names())


def test_an_upload_arrives_as_it_is_or_fails(gs, tmp_path, monkeypatch):
    from gcp_storage_emulator import server

    (tmp_path / "file").write_bytes(b"whole\r")
    Remote(gs.url).upload("file", tmp_path / "file")
    assert gs.read("file") == b"whole\r"
    read = server._read_raw_data
    monkeypatch.setattr(server, "_read_raw_data", lambda handler: read(handler).replace(b"whole", b"half"))
    with pytest.raises(TrainingError, match="could not write"):
        Remote(gs.url).upload("file", tmp_path / "file")


def test_of_two_machines_the_later_has_the_run_and_the_earlier_writes_no_more(gs, trainer):
    first = trainer(gs.url, "first")
    save(first, 1)
    second, before = trainer(gs.url, "second"), gs.contents()
    with pytest.raises(TrainingError, match="has taken over"):
        save(first, 2)
    assert gs.contents() == before
    assert second.restore()[0].step == 1


def test_a_run_that_changed_since_it_was_looked_at_is_not_taken_over(gs, on_disk):
    run = RunFolder(gs.url)
    with run.locked(), pytest.raises(TrainingError, match="has just written"):
        gs.write("run.json", "theirs")
        run.start(on_disk.run.description(), {})
    assert gs.contents() == {"run.json": b"theirs"}


def test_nothing_is_written_over_and_damage_shows(gs, counts, on_disk):
    run, notes = gs.copy_in("run", on_disk.run.path), gs.write("mine/notes.txt", "mine")
    before = gs.contents()
    for out in notes, f"{gs.url}/mine", gs.url:
        with pytest.raises(InputError, match="not a run"):
            train(counts, out)
    with pytest.raises(InputError, match="another config"):
        train(counts | {"model": {"name": "cc", "prior_floor": 0.5}}, run)
    assert gs.contents() == before
    gs.write("run/vocabulary.json", "{}")
    with pytest.raises(InputError, match=f"{run}/vocabulary.json is missing or damaged"):
        casejax.load(run)


@pytest.mark.parametrize(
    "words",
    [
        ("eval", "s3://me:hush@bucket/run"),
        ("eval", "ftp://me:hush@127.0.0.1/run"),
        ("train", "--data.posts", "gs://bucket/posts.csv?Signature=hush"),
        ("train", "--data.root", "s3://me:hush/hush@bucket", "--data.posts", os.devnull),
    ],
)
def test_a_url_with_a_secret_is_refused_and_not_shown(emulators, command, words):
    message = command(*words, status=2)
    assert "URL must" in message
    assert "hush" not in message


@pytest.mark.parametrize(("scheme", "module"), [("gs", "gcsfs"), ("s3", "s3fs"), ("hf", "huggingface_hub")])
def test_a_missing_client_names_its_extra(monkeypatch, scheme, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf'needs {module}: .* pip install "\.\[{scheme}\]"'):
        casejax.load(f"{scheme}://bucket/run")
