import json
import shutil

import pytest

from casejax.config import read_settings
from casejax.run.folder import RunFolder
from casejax.run.metrics import read_metrics
from casejax.training import lineup


def test_fine_tuning_starts_from_the_run_without_it(runs):
    assert {record["stage"] for record in read_metrics(runs / "case-cc-no-ft")} == {"posts"}
    assert {record["stage"] for record in read_metrics(runs / "case-cc")} == {"fine-tuning"}
    assert RunFolder(runs / "case-cc").description().config.train.init_from == str((runs / "case-cc-no-ft").resolve())


def test_finished_runs_are_kept_and_score_as_they_did(casejax, corpus, runs):
    saved = RunFolder(runs / "case-cc").final_scores()
    table = casejax(
        "compare", "--config", corpus / "config.toml", "--out", runs, "--systems", "case-cc", "cc", "--json"
    )
    scores = {system["name"]: system["scores"] for system in table["systems"]}
    assert RunFolder(runs / "case-cc").final_scores() == saved
    assert table["questions"] == {"dev": 2, "test": 5}
    assert (scores["cc"]["dev"]["accuracy"], scores["cc"]["test"]["accuracy"]) == (1, 0.4)
    assert scores["case-cc"]["test"]["interval"] == pytest.approx(saved["test"]["interval"])


def test_all_with_seeds_plans_each_run_once(corpus, tmp_path, monkeypatch):
    planned = {}
    monkeypatch.setattr(lineup, "train", lambda settings, out: planned.update({out.name: settings["train"]}))
    monkeypatch.setattr(lineup, "release_memory", lambda: None)
    found = lineup.train_systems(read_settings(corpus / "config.toml"), ["all", "bigru"], tmp_path, seeds=2)
    assert {*lineup.SYSTEMS, "bigru-no-ft"} <= {*found}
    assert not {"cc-no-ft", "ga-sd-no-ft"} & {*found}
    assert [len(found[name]) for name in ("cc", "bigru", "bigru-no-ft")] == [1, 2, 2]
    second = planned["bigru.seed-1"]
    assert (second["seed"], second["epochs"]) == (1, 0)
    assert second["init_from"] == str(tmp_path.resolve() / "bigru-no-ft.seed-1")
    assert list(planned).index("bigru-no-ft.seed-1") < list(planned).index("bigru.seed-1")


def test_other_questions_are_refused_unless_a_file_is_given(casejax, runs, tmp_path, table):
    other = shutil.copytree(runs / "cc", tmp_path / "a|<b>*c*")
    splits = json.loads((other / "questions.json").read_text())
    (other / "questions.json").write_text(json.dumps(splits | {"test": splits["test"][::-1]}))
    assert "have different questions" in casejax("compare", runs / "cc", other, refused=True)

    file = table("own.csv", ("question", "tags", "answer"), [("in ___", "spring", name) for name in ("java", "ruby")])
    lines = casejax("compare", runs / "cc", other, "--questions", file, "--markdown").splitlines()
    assert lines[0] == "| system | own.csv | 95% interval | next best | p |"
    assert lines[2].startswith("| cc | 50.0 |")
    assert lines[2].endswith(r"| a\|\<b\>\*c\* | 1.000 |")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give run folders"),
        (["--systems", "cc", "bigur"], "'bigur' is not one of"),
        (["--systems", "cc-no-ft"], "cc has no stage before fine-tuning"),
        (["--systems", "cc", "--seeds", "0"], "--seeds is 0"),
        (["--systems", "cc", "--questions", "nowhere.csv"], "nowhere.csv"),
        (["some-run"], "either them, or a config"),
    ],
)
def test_mistakes_are_refused_before_any_training(casejax, corpus, tmp_path, words, cause):
    out = tmp_path / "out"
    assert cause in casejax("compare", *words, "--config", corpus / "config.toml", "--out", out, refused=True)
    assert not out.exists()


def test_a_moved_folder_of_runs_is_still_accepted(casejax, corpus, runs, tmp_path):
    moved = runs.rename(tmp_path / "moved")
    try:
        table = casejax("compare", "--config", corpus / "config.toml", "--out", moved, "--systems", "case-cc", "--json")
    finally:
        moved.rename(runs)
    assert table["systems"][0]["runs"] == [str(moved.resolve() / "case-cc")]
