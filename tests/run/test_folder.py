import json
import shutil

import pytest

import casejax
from casejax.support.files import checksum, is_intact, write_json
from casejax.training.train import train
from tests.toy import settings_for


@pytest.fixture
def run(case_cc, tmp_path):
    return shutil.copytree(case_cc.run.path, tmp_path / "run")


@pytest.fixture(scope="module")
def other(toy):
    return casejax.train(settings_for(toy | {"folds": 3, "words": 50}, "cc"), verbose=False)


@pytest.mark.parametrize("name", ["vocabulary.json", "tables/posts.context.npz", "questions.json", "run.json"])
def test_another_runs_file_is_damage(run, other, name):
    shutil.copy(other.run.path / name, run / name)
    with pytest.raises(casejax.InputError, match="is missing or damaged"):
        casejax.load(run).evaluate()


@pytest.mark.parametrize("format", [1, 2])
def test_a_table_cannot_be_outside_the_folder(run, format):
    shutil.copy(run / "tables/posts.context.npz", run.parent / "outside.npz")
    description = json.loads((run / "run.json").read_text())
    description["channels"][0]["table"] = "../../outside"
    description["files"]["tables/../../outside.npz"] = description["files"]["tables/posts.context.npz"]
    (run / "run.json").write_text(json.dumps(description | {"format": format}))
    with pytest.raises(casejax.InputError, match=r"damaged: run\.json names a file outside the folder"):
        casejax.run.folder.RunFolder(run).counts("../../outside")


def test_no_file_outside_the_folder_is_read_for_a_manifest_or_a_seal(run):
    (run.parent / "outside").write_text("theirs")
    listed = {"weights/../../outside": checksum(run.parent / "outside")}
    description = json.loads((run / "run.json").read_text())
    write_json(run / "run.json", description | {"files": description["files"] | listed})
    with pytest.raises(casejax.InputError, match="names a file outside the folder"):
        casejax.load(run)
    write_json(run / "checksums.json", listed)
    assert not is_intact(run)


def test_a_run_that_has_lost_its_weights_is_damaged_to_every_command(run, toy):
    shutil.rmtree(run / "weights")
    for call in casejax.load, lambda run: train(settings_for(toy, "case-cc", epochs=2, finetune_epochs=2), run):
        with pytest.raises(casejax.InputError, match=r"weights is missing or damaged.*train again"):
            call(run)


def test_a_run_keeps_the_constants_that_it_was_trained_with(gated, gated_run, tmp_path):
    run = shutil.copytree(gated_run, tmp_path / "run")
    description = json.loads((run / "run.json").read_text())
    description["constants"]["smoothing"] = 30
    (run / "run.json").write_text(json.dumps(description))
    assert (gated.params.constants.smoothing, casejax.load(run).params.constants.smoothing) == (3, 30)
