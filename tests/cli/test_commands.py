import json
from pathlib import Path

import pytest

import casejax
from casejax.cli.main import _parse, run
from tests.toy import flags, settings_for, write_lines

TEXT = "libaa is a framework written in ___"


def test_predict_prints_what_fill_returns(command, gated, gated_run):
    expected = [{"answer": name, "probability": p} for name, p in gated.fill(TEXT, ["libaa"], top_k=2)]
    assert json.loads(command("predict", gated_run, "--top-k", 2, TEXT, "--tags", "libaa", "--json")) == expected
    assert command("predict", gated_run, TEXT, "--tags", "libaa").splitlines()[1].startswith("Python")
    assert "counts alone" in command("predict", gated_run, TEXT, "--tags", "libaa", "--explain")


def test_files_of_questions_and_an_answer_that_is_no_candidate_counts_as_wrong(command, gated_run, tmp_path):
    file = tmp_path / "questions.csv"
    file.write_text(f"Question;Answer;Tags\n{TEXT};python;libaa\n{TEXT};cobol;libaa\n")
    lines = [json.loads(line) for line in command("predict", gated_run, "--input", file).splitlines()]
    assert [(line["question"], line["answers"][0]["answer"]) for line in lines] == [(TEXT, "Python")] * 2
    scores = json.loads(
        command("eval", gated_run, "--questions", file, "--json", "--predictions", tmp_path / "out.jsonl")
    )
    assert [scores[key] for key in ("questions", "accuracy", "top5", "mrr")] == [2, 0.5, 0.5, 0.5]
    assert [json.loads(line)["rank"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [1, None]


def test_eval_repeats_the_runs_own_scores(command, gated_run):
    saved, scores = (
        json.loads((gated_run / "scores.json").read_text()),
        json.loads(command("eval", gated_run, "--json")),
    )
    assert (scores["held_out_questions"]["mrr"], scores["mrr"]) == (saved["test"]["mrr"], saved["test-posts"]["mrr"])
    assert saved["test"]["questions"] < 200
    assert scores["split"] == saved["headline"] == "test-posts"
    assert command("eval", gated_run).splitlines()[1].startswith("test-posts")


def test_prepare_accounts_for_every_row(command, tmp_path):
    (tmp_path / "tickets.csv").write_text('Summary,Labels\nThe VPN is down,"VPN, Printer"\nThe VPN is down,VPN\n,VPN\n')
    words = "prepare", "--data.posts", tmp_path / "tickets.csv", "--data.columns", '{text = "Summary", tags = "Labels"}'
    report = json.loads(command(*words, "--json"))
    (fates,) = report["rows"].values()
    assert (fates["kept"], sum(fates.values())) == (1, 3)
    assert (report["commonest_mentions"], report["never_mentioned"]) == ({"VPN": 1}, ["Printer"])
    assert "repeated text: 1" in command(*words)


def test_cross_validation_scores_every_question(command, toy, tmp_path):
    settings = settings_for(toy, "cc")
    scores = json.loads(command("train", "--out", tmp_path, "--folds", 3, "--json", *flags(settings)))
    assert scores["all folds"]["questions"] == sum(scores[f"fold-{fold}"]["questions"] for fold in range(3)) == 240


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "--config", "missing.toml"], "missing.toml: cannot be read: No such file"),
        (["train", "--data.posts", "missing.csv"], "missing.csv does not exist"),
        (["train", "--data.posts", "empty.csv"], "empty"),
        (["train", "--data.post", "empty.csv"], "did you mean data.posts"),
        (["train", "--data.posts", "empty.csv", "--model.name", "case"], "the systems are"),
        (["eval", "nowhere"], "not a run folder"),
        (["eval", "RUN", "--questions", "missing.csv"], "missing.csv"),
        (["predict", "RUN", "no blank"], "has no blank"),
        (["predict", "RUN", "___ " * 11], "has 11 blanks, and the limit is 10"),
        (["predict", "RUN", "___ and ___", "--explain"], "takes a sentence with one blank"),
        (["predict", "RUN", "--tags", "libaa", "a ___"], "give the sentence before --tags"),
        (["predict", "RUN", "___", "--sources", "2"], "train it with data.keep_sources"),
        (["update", "RUN", "--posts", "empty.csv", "--out", "RUN"], "is not empty"),
        (["predict", "RUN", "___", "--topk", "3"], "unrecognised"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, gated_run, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").write_text("title,tags\n")
    (message,) = command(*(gated_run if word == "RUN" else word for word in words), status=2).splitlines()
    assert cause in message


def test_tags_for_a_file_are_read_as_those_for_one_question(command, gated_run, tmp_path):
    (tmp_path / "questions.txt").write_text(TEXT)
    line = json.loads(command("predict", gated_run, "--input", tmp_path / "questions.txt", "--tags", "libaa, libba"))
    assert line["tags"] == ["libaa", "libba"]


@pytest.mark.parametrize(
    ("name", "content", "bad_lines"),
    [
        ("q.txt", "Invert a ___.\nno blank\nRead the ___, question, and answer\n" + "___ " * 11, [2, 4]),
        ("q.jsonl", '{"question": "a ___"}\n{"qestion": "b ___"}\n{"question": null}\n{"question": "c ___"}\n', [2, 3]),
        (
            "q.jsonl",
            '{"question": "a ___"}\n' * 3 + json.dumps({"question": "___", "tags": [*map(str, range(101))]}),
            [4],
        ),
    ],
)
def test_every_row_of_a_file_gets_a_line_and_a_bad_one_fails_only_at_the_end(
    gated_run, tmp_path, capfd, name, content, bad_lines
):
    (tmp_path / name).write_text(content)
    assert run(["predict", str(gated_run), "--input", str(tmp_path / name)]) == 2
    lines = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    assert [line["line"] for line in lines] == [1, 2, 3, 4]
    assert [line["line"] for line in lines if "error" in line] == bad_lines
    assert all(("answers" in line) != ("error" in line) for line in lines)


@pytest.mark.parametrize("flag", ["--report", "--predictions"])
def test_eval_overwrites_only_what_it_wrote(command, gated_run, toy, tmp_path, flag):
    (tmp_path / "link").symlink_to(gated_run / "vocabulary.json")
    for target in (
        gated_run / "run.json",
        gated_run / "weights" / "new",
        tmp_path / "link",
        Path(toy["root"], "related.csv"),
    ):
        assert "would overwrite" in command("eval", gated_run, flag, target, status=2)
    for split in "dev", "test":
        command("eval", gated_run, "--split", split, flag, tmp_path / "out")
    assert casejax.load(gated_run).answers


def test_folds_are_refused_before_any_work(command, toy, tmp_path):
    data = {key: value for key, value in toy.items() if key != "definitions"}
    words = "train", "--folds", 3, "--out", tmp_path / "out"
    assert "this data has none" in command(*words, *flags(settings_for(data, "cc")), status=2)
    assert not (tmp_path / "out").exists()
    write_lines(tmp_path / "out" / "mine.jsonl", [])
    assert "something other than these folds" in command(*words, *flags(settings_for(toy, "cc")), status=2)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["mine.jsonl"]


def test_a_closed_stdout_and_a_lack_of_memory_are_one_message(command, gated_run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", None)
        assert "standard output is closed" in command("predict", gated_run, TEXT, status=2)
    monkeypatch.setattr("casejax.cli.predict.load", lambda path: bytearray(2**60))
    assert command("predict", gated_run, TEXT, status=1).startswith("casejax: out of memory")


def test_a_repeated_flag_adds_to_a_list_and_is_refused_for_one_value(command):
    assert _parse(["train", "--data.posts", "a", "--data.posts=b", "c"]).overrides == {"data.posts": ["a", "b", "c"]}
    assert "train.seed = ['1', '2']" in command("train", "--train.seed", 1, "--train.seed", 2, status=2)
