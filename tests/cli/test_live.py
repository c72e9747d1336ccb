"""`predict` kept running: on a pipe, and as a prompt."""

import io
import json
import os
import threading

from casejax.cli.main import run
from casejax.support.parallel import as_they_arrive

TEXT = "libaa is a framework written in ___"


class Lines(io.RawIOBase):
    """A standard output that says when something has been flushed to it."""

    def __init__(self):
        self.written, self.arrived = [], threading.Semaphore(0)

    def writable(self):
        return True

    def write(self, content):
        self.written.append(json.loads(bytes(content)))
        self.arrived.release()
        return len(content)


def test_each_line_of_a_pipe_is_answered_before_the_next_comes(gated_run, tmp_path, monkeypatch):
    pipe, output, in_time = tmp_path / "questions", Lines(), []
    os.mkfifo(pipe)

    def ask():
        with pipe.open("w") as file:
            for line in TEXT, "no blank", f"{TEXT} that keeps its rows in ___":
                print(line, file=file, flush=True)
                in_time.append(output.arrived.acquire(timeout=60))

    threading.Thread(target=ask).start()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BufferedWriter(output)))
    words = "--tags", "libaa", "--candidates", "python", "postgresql", "cobol"
    assert run(["predict", str(gated_run), "--input", str(pipe), *words]) == 2
    one, bad, two = output.written
    assert in_time == [True] * 3
    assert (one["answers"][0]["answer"], one["unknown_candidates"]) == ("Python", ["cobol"])
    assert "has no blank" in bad["error"]
    assert [answers[0]["answer"] for answers in two["blanks"]] == ["Python", "postgresql"]


def test_items_that_are_waiting_come_in_full_groups_and_none_is_lost():
    all_read = threading.Event()

    def items():
        yield from range(7)
        all_read.set()

    groups = as_they_arrive(items(), 4)
    all_read.wait()
    assert list(groups) == [[0, 1, 2, 3], [4], [5], [6]]


def test_the_prompt_takes_tags_and_goes_on_after_a_mistake(gated_run, command, monkeypatch, caplog):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"no blank\n\n{TEXT}\nit is written in ___ --tags libba\n"))
    lines = command("predict", gated_run, "--tags", "libaa", "--json").splitlines()
    assert [json.loads(line)[0]["answer"] for line in lines] == ["Python", "ruby"]
    assert "has no blank" in caplog.text
