import json

import pytest

from tests.run.hosts import flags_of_two_hosts
from tests.toy import finish, start, write_lines


def test_eval_on_two_hosts_needs_its_files_on_the_first_alone_and_scores_as_one_does(case_cc, command, tmp_path):
    asked = case_cc.run.questions()["test"][:7]  # which two hosts cannot share evenly
    rows = [{"question": each.text, "tags": each.tags, "answer": each.answer} for each in asked]
    questions, nowhere = write_lines(tmp_path / "questions.jsonl", rows), tmp_path / "nowhere"
    first, second = flags_of_two_hosts()
    hosts = [
        start("eval", case_cc.run.path, "--questions", questions, "--predictions", tmp_path / "two", "--json", *first),
        start("eval", nowhere, "--questions", nowhere / "q.csv", "--predictions", nowhere / "two", "--json", *second),
    ]
    together, other = (finish(host)[0] for host in hosts)
    assert not other
    assert not nowhere.exists()

    scores = json.loads(together)
    alone = json.loads(
        command("eval", case_cc.run.path, "--questions", questions, "--predictions", tmp_path / "one", "--json")
    )
    for key in "questions", "accuracy", "attenuation", "by_frequency":
        assert scores[key] == alone[key]
    assert scores["calibration_error"] == pytest.approx(alone["calibration_error"], abs=1e-5)
    one, two = (
        [json.loads(line)["rank"] for line in (tmp_path / name).read_text().splitlines()] for name in ("one", "two")
    )
    assert one == two
