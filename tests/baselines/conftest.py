import pytest

from casejax.config import DataConfig
from casejax.data.prepared import prepare
from tests.toy import untrained_model, write_lines

CANDIDATES = ["python", "ruby", "java", "orm", "server", "compiler"]
POSTS = [
    ("django is written in python . the orm of django needs python and a server .", ["django", "python", "orm"]),
    ("python runs the server . deploy python behind a proxy .", ["django"]),
    ("rails is written in ruby . the orm of rails needs ruby .", ["rails", "ruby"]),
    ("spring is written in java . java needs a compiler .", ["spring"]),
    ("deploy flask behind a proxy server in python behind flask .", []),
    ("the compiler is written in java .", []),
]
QUESTIONS = {
    "train": [
        ("spring", "spring is a framework written in @placeholder for a server .", "java"),
        ("spring", "spring is a framework written in java for a @placeholder .", "server"),
        ("rails", "rails is a framework written in @placeholder .", "ruby"),
    ],
    "dev": [("django", "django is a framework written in @placeholder .", "python")],
    "test": [("flask", "flask is a framework written in @placeholder .", "python")],
}


@pytest.fixture(scope="package")
def data(tmp_path_factory):
    """A `[data]` section. Its posts have no threads, so all are training posts. The root is also a release."""
    root = tmp_path_factory.mktemp("data")
    write_lines(root / "posts.jsonl", [{"text": text, "tags": tags} for text, tags in POSTS])
    (root / "candidates.txt").write_text("\n".join(CANDIDATES))
    for split, questions in QUESTIONS.items():
        rows = [
            {"uid": f"{head}@{answer}@5", "question": f"{head} -- {text}", "answer": answer, "tags": []}
            for head, text, answer in questions
        ]
        write_lines(root / "questions" / f"{split}_questions.json", rows)
    contexts = [
        [1.0, "the orm"],
        [2.0, "ruby or ruby or java"],
        [3.0, "see: django is a framework written in python ."],
    ]
    write_lines(root / "contexts/short/dev_contexts.json", [{"uid": "django@python@5", "contexts": contexts}])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CASEJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield {"root": str(root), "posts": ("posts.jsonl",), "questions": "questions", "candidates": "candidates.txt"}


@pytest.fixture(scope="package")
def prepared(data):
    return prepare(DataConfig(**data))


@pytest.fixture(scope="package")
def settings(data):
    def of(name, release=False, **model):
        sizes = (
            {"units": 4, "word_size": 4, "vectors": "none"}
            if name.startswith(("case", "bigru", "cbigru", "window", "ga"))
            else {}
        )
        source = data | {"quasar": "."} if release else data
        return {"data": source, "model": {"name": name, **sizes, **model}, "train": {"precision": "float32"}}

    return of


@pytest.fixture(scope="package")
def untrained(settings):
    """A system's model and curriculum, by its name and any `[model]` settings."""
    return lambda name, **model: untrained_model(settings(name, **model))
