import csv
import json

import pytest

from casejax.cli.main import run

CANDIDATES = ["python", "java", "ruby", "linux", "cobol"]
# Some of these are held out. Python still leads under `django`, and cobol is in no post.
POSTS = [("django", "python")] * 24 + [("django", "linux")] * 8 + [("spring", "java")] * 24 + [("rails", "ruby")] * 6
QUESTIONS = {
    "train": [("it is written in ___ mostly", "rails", "ruby")] * 4,
    "dev": [("it needs ___ to run", "django", "python"), ("it needs ___ to start", "spring", "java")],
    "test": [
        ("a framework written in ___", "django", "python"),
        ("a framework that runs on ___", "django", "linux"),
        ("a container ported to ___", "spring", "cobol"),
        ("a container ported from ___", "spring", "fortran"),
        # The prior is flat, and the first candidate wins the tie.
        ("a library for ___", "unheard-of", "python"),
    ],
}


def write_csv(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    posts = [
        (f"my job number {number} is written in {answer} these days.", tag)
        for number, (tag, answer) in enumerate(POSTS)
    ]
    write_csv(root / "posts.csv", ("text", "tags"), posts)
    for split, rows in QUESTIONS.items():
        write_csv(root / "questions" / f"{split}.csv", ("question", "tags", "answer"), rows)
    (root / "candidates.txt").write_text("\n".join(CANDIDATES))
    (root / "config.toml").write_text(
        f"[data]\nroot = {json.dumps(str(root))}\n"
        'posts = ["posts.csv"]\nquestions = "questions"\ncandidates = "candidates.txt"\n'
        '[model]\nunits = 4\nword_size = 4\nvectors = "none"\n'
        "[train]\nepochs = 2\nfinetune_epochs = 1\nbatch_size = 16\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CASEJAX_CACHE", str(root / "cache"))
        # The runs are tiny, and compiling each one's programs afresh would take most of the time.
        patch.setattr("jax.clear_caches", lambda: None)
        yield root


@pytest.fixture(scope="package")
def runs(corpus):
    """A folder with the runs cc, case-cc and case-cc-no-ft."""
    words = ["--config", str(corpus / "config.toml"), "--out", str(corpus / "runs")]
    assert run(["compare", *words, "--systems", "cc", "case-cc", "case-cc-no-ft"]) == 0
    return corpus / "runs"


@pytest.fixture
def table(tmp_path):
    return lambda name, header, rows: write_csv(tmp_path / name, header, rows)


@pytest.fixture
def casejax(capsys):
    """Runs a command. Returns what it printed, parsed if that is JSON, or its message if it should be refused."""

    def casejax(*words, refused=False):
        capsys.readouterr()
        status = run([str(word) for word in words])
        out, err = capsys.readouterr()
        assert status == (2 if refused else 0), err
        return err if refused else json.loads(out) if "--json" in words else out

    return casejax
