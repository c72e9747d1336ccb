import shutil

import numpy as np
import pytest

from casejax import load
from casejax.config import read_settings
from casejax.evaluation import compare
from casejax.evaluation.metrics import Outcomes
from casejax.run.folder import RunFolder
from casejax.run.metrics import read_metrics
from casejax.support.files import write_json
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


def test_all_with_seeds_plans_each_run_once_with_the_settings_that_it_heeds(corpus, tmp_path, monkeypatch):
    planned = {}
    monkeypatch.setattr(lineup, "train", lambda settings, out: planned.update({out.name: settings}))
    monkeypatch.setattr(lineup, "release_memory", lambda: None)
    monkeypatch.setattr(lineup, "_builds_on", lambda *runs, is_shared: False)
    found = lineup.train_systems(read_settings(corpus / "config.toml"), ["all", "bigru"], tmp_path, seeds=2)
    assert {*lineup.SYSTEMS, "bigru-no-ft"} <= {*found}
    assert not {"cc-no-ft", "ga-sd-no-ft"} & {*found}
    assert [len(found[name]) for name in ("cc", "bigru", "bigru-no-ft")] == [1, 2, 2]
    assert (planned["bigru.seed-1"]["train"]["seed"], planned["bigru.seed-1"]["model"]["units"]) == (1, 4)
    assert "units" not in planned["cc"]["model"]
    assert list(planned).index("bigru-no-ft.seed-1") < list(planned).index("bigru.seed-1")


def test_the_table_is_sorted_by_dev(runs, monkeypatch):
    def scores(run, splits, are_own):
        good = "dev" if run.path.name == "cc" else "test"
        ranks = {name: np.full(len(splits[name]), 1 if name == good else 2) for name in splits}
        return {name: Outcomes(each, None, None, np.arange(len(each)), None, None) for name, each in ranks.items()}

    monkeypatch.setattr(compare, "_score", scores)
    table = compare.compare({name: [RunFolder(runs / name)] for name in ("case-cc", "cc")})
    assert [system["name"] for system in table["systems"]] == ["cc", "case-cc"]


def test_other_questions_are_refused_unless_a_file_is_given(casejax, runs, tmp_path, table):
    other, run = tmp_path / "a|<b>*c*", RunFolder(runs / "cc")
    shutil.copytree(run.path, other)
    write_json(tmp_path / "other.json", run.questions() | {"test": run.questions()["test"][::-1]})
    changed = RunFolder(other)
    changed.start(run.description(), run.contents() | {"questions.json": tmp_path / "other.json"})
    changed.finish(load(run.path).params, {})
    assert "have different questions" in casejax("compare", runs / "cc", other, refused=True)

    file = table("own.csv", ("question", "tags", "answer"), [("in ___", "spring", name) for name in ("java", "ruby")])
    lines = casejax("compare", runs / "cc", other, "--questions", file, "--markdown").splitlines()
    assert lines[0] == "| system | own.csv | 95% interval | next best | p | p by group |"
    assert lines[2].startswith("| cc | 50.0 |")
    assert lines[2].endswith(r"| a\|\<b\>\*c\* | 1.000 | 1.000 |")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give run folders"),
        (["--systems", "cc", "bigur"], "'bigur' is not one of"),
        (["--systems", "cc-no-ft"], "cc has no stage before fine-tuning"),
        (["--systems", "cc", "--seeds", "0"], "--seeds is 0"),
        (["--systems", "cc", "--questions", "nowhere.csv"], "nowhere.csv"),
        (["--systems", "cc", "3-gram"], "would have no effect"),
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
