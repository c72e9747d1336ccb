"""Sources, and runs that hold none of the corpus's sentences."""

import json

import msgspec
import pytest

import casejax
from casejax.run.folder import RunFolder
from casejax.run.outputs import new_run
from casejax.run.saving import _without_paths
from casejax.support.files import files_under
from tests import pub

TEXT = "In 1710 the stout came out of ___."


@pytest.fixture(scope="module")
def model():
    posts = [
        {"id": 7.0, "text": "Really? Is Rauchbier smoked over <b>beechwood</b>?", "tags": ["rauchbier"]},
        {"id": 9, "text": "Yes! A Rauchbier is smoked over beechwood, e.g. in Bamberg. Enjoy.", "tags": ["rauchbier"]},
        {"text": "My table is of beechwood.", "tags": ["stout"]},
        {"text": "Hello. My table is of beechwood.", "tags": ["stout"]},
    ]
    data = {"posts": [*pub.posts(), *posts], "keep_sources": True}
    return casejax.train({"data": data, "model": {"name": "cc"}, "train": {"refit": True}}, verbose=False)


def test_sources_are_sentences_as_written_with_their_posts_ids_best_first(model):
    assert model.sources("Rauchbier is smoked over ___", "Beechwood", top_k=9) == [
        ("A Rauchbier is smoked over beechwood, e.g. in Bamberg.", "9"),
        ("Is Rauchbier smoked over beechwood?", "7"),
        ("My table is of beechwood.", "posts.jsonl:243"),
    ]
    assert model.sources("___", "beechwood", tags="stout", top_k=1)[0].text == "My table is of beechwood."
    texts = {post["id"]: post["text"] for post in pub.posts()}
    for answer in "Ireland", "ale", "Pale Ale":
        sources = model.sources(TEXT, answer)
        assert len(sources) == 3
        assert all(answer.lower() in each.text.lower() and each.text in texts[each.id] for each in sources)
    with pytest.raises(casejax.InputError, match="did you mean 'barley'"):
        model.sources(TEXT, "barly")


def test_the_command_gives_those_of_the_best_answer(model, command):
    words = "predict", model.run.path, TEXT, "--tags", "stout", "--candidates", "Ireland", "Peru", "--sources", 2
    best, other = json.loads(command(*words, "--json"))
    assert best["sources"] == [each._asdict() for each in model.sources(TEXT, "Ireland", "stout", 2)]
    assert "sources" not in other
    assert best["sources"][0]["text"] in command(*words)


def holds(run, phrase):
    return any(phrase in path.read_bytes().lower() for path in files_under(run))


def test_a_run_holds_its_posts_only_if_asked_and_a_shared_one_holds_no_sentence(model, tmp_path, command):
    assert holds(model.run.path, b"table is of")
    plain = casejax.train(pub.settings(), verbose=False)
    assert holds(plain.run.path, b"came out of") and not holds(plain.run.path, b"doesn't matter")

    for number, original in enumerate([model, plain]):
        command("share", original.run.path, "--out", tmp_path / str(number))
        shared = casejax.load(tmp_path / str(number))
        assert not any(holds(shared.run.path, phrase) for phrase in (b"came out of", b"table is of", b"brewed from"))
        assert shared.run.fingerprints() is None
        assert shared.run.description().config.data.posts == ("posts.jsonl",)
        assert shared.fill(TEXT, "stout") == original.fill(TEXT, "stout")
        assert shared.evaluate()["accuracy"] == original.evaluate()["accuracy"]
        with pytest.raises(casejax.InputError, match="does not hold its posts"):
            shared.sources(TEXT, "Ireland")


def test_a_system_that_reads_sentences_cannot_be_shared_without_them(tmp_path):
    with pytest.raises(casejax.InputError, match="answers from its corpus's sentences"):
        casejax.train(pub.settings("mf-i-sd"), verbose=False).save(tmp_path / "shared", sentences=False)
    assert not (tmp_path / "shared").exists()


def test_a_shared_run_names_no_folder_of_the_model(gated):
    description, replace = gated.run.description(), msgspec.structs.replace
    model = replace(description.config.model, vectors="/home/alice/glove.txt", encoder="/home/alice/window")
    shared = _without_paths(replace(description, config=replace(description.config, model=model))).config.model
    assert (shared.vectors, shared.encoder) == ("glove.txt", "./window")


def test_what_is_written_in_a_new_runs_folder_meanwhile_is_kept(tmp_path):
    with pytest.raises(casejax.InputError, match="no longer empty"), new_run(RunFolder(tmp_path / "new")):
        (tmp_path / "new").mkdir()
        (tmp_path / "new" / "notes.txt").write_text("mine")
    assert (tmp_path / "new" / "notes.txt").read_text() == "mine"
