from pathlib import Path

import numpy as np
import pytest

import casejax
from casejax import InputError
from casejax.config import merge
from tests.toy import settings_for, untrained_model, write_lines


def first_model(settings):
    return untrained_model(settings)[0]


def test_an_older_runs_weights_are_matched_by_word_and_answer(toy, gated, gated_run, tmp_path):
    names = (Path(toy["root"]) / "candidates.txt").read_text().split()
    (tmp_path / "candidates.txt").write_text("\n".join(["zig", *reversed(names[:-5])]))
    (tmp_path / "more.csv").write_text("text,tags\n" + "".join(f"zig zig zig {n},zig\n" for n in range(999)))
    data = toy | {"candidates": str(tmp_path / "candidates.txt"), "posts": ["posts.jsonl", str(tmp_path / "more.csv")]}
    newer = first_model({"data": data | {"counts": []}, "train": {"init_from": str(gated_run)}})

    def weights(model):
        word, answer, gates = model.vocabulary.numbers["framework"], model.answers.index("rust"), model.params.gates
        gate = gates.constant[:, gates.channels.index("left in posts")]
        encoder = model.params.encoders["bigru"].forward.hidden.weight[0]
        return (word, answer), np.concatenate(
            [model.params.words[word], model.params.output.weight[:, answer], gate, encoder]
        )

    assert np.not_equal(weights(newer)[0], weights(gated)[0]).all()
    np.testing.assert_array_equal(weights(newer)[1], weights(gated)[1])


@pytest.mark.parametrize("model", [{"units": 7}, {"name": "bigru"}])
def test_another_architecture_cannot_be_inherited(toy, gated_run, model):
    with pytest.raises(InputError, match="other encoders or sizes"):
        first_model({"data": toy, "model": model, "train": {"init_from": str(gated_run)}})


def test_a_file_of_word_vectors_sets_their_directions(toy, tmp_path):
    (tmp_path / "glove.txt").write_text("framework 1 0 0 0 0 0 0 -1\nelsewhere 1 1 1 1 1 1 1 1\n")
    settings = merge(settings_for(toy, "bigru"), {"model": {"vectors": str(tmp_path / "glove.txt")}})
    model = first_model(settings)
    np.testing.assert_allclose(
        model.params.words[model.vocabulary.numbers["framework"]], [0.8, *[0] * 6, -0.8], rtol=1e-6
    )
    with pytest.raises(InputError, match=r"set model\.word_size"):
        first_model(merge(settings, {"model": {"word_size": 9}}))


def test_tag_vectors_are_matched_by_name(toy, tmp_path):
    older = casejax.train(settings_for(toy, "case-ae", finetune_epochs=0), tmp_path / "older", verbose=False)
    more = [{"text": f"new-tag and libaa want ruby {number}", "tags": ["new-tag"]} for number in range(99)]
    data = toy | {"posts": ["posts.jsonl", str(write_lines(tmp_path / "more.jsonl", more))]}
    newer = first_model({"data": data, "train": {"init_from": str(tmp_path / "older")}})

    def by_name(model):
        names = [model.vocabulary.words[tag] for tag in model.collators["tag-average"].tags]
        return dict(zip(names, np.asarray(model.params.encoders["tag-average"].table).tolist(), strict=True))

    before, after = by_name(older), by_name(newer)
    assert after.keys() - before.keys() == {"new-tag"}
    assert list(after)[: len(before)] != list(before)
    assert {name: after[name] for name in before} == before


def test_dropping_most_of_a_runs_answers_is_refused(gated_run):
    posts = [{"text": f"zig and nim are fast {number}", "tags": ["zig", "nim"]} for number in range(10)]
    with pytest.raises(InputError, match=r"would lose 160 of the 160 answers.*Give the older run's data as well"):
        casejax.train({"data": {"posts": posts}, "train": {"init_from": str(gated_run)}}, verbose=False)
