import numpy as np
import pytest
from scipy.spatial.distance import cdist

from casejax import load
from casejax.evaluation.embeddings import chance_of_same_type, clusters, nearest, same_type, tsne


def test_type_accuracy_goes_by_angle_and_not_by_length():
    angles = np.radians([0, 10, 50, 70, 170])
    vectors = np.stack([np.cos(angles), np.sin(angles)], 1) * np.array([[1], [100], [1], [5], [1]])
    types = np.array(list("aabba"))
    assert same_type(vectors, types).tolist() == [True, True, True, True, False]
    assert chance_of_same_type(types) == (3 * 2 + 2 * 1) / (5 * 4)


def test_tsne_and_clusters_keep_groups_together():
    random, groups = np.random.default_rng(0), np.arange(90) % 6
    vectors = random.normal(size=(6, 20))[groups] + 0.3 * random.normal(size=(90, 20))
    points = tsne(vectors)
    assert (groups[np.argsort(cdist(points, points))[:, 1]] == groups).all()
    assert len({*zip(groups, clusters(vectors, 6), strict=True)}) == 6


@pytest.mark.parametrize("vectors", [np.ones((3, 4)), np.zeros((9, 4))], ids=["equal", "zero"])
def test_vectors_that_cannot_be_told_apart(vectors):
    seeds = np.arange(len(vectors))
    assert (nearest(vectors, seeds, 2)[0] != seeds[:, None]).all()
    assert nearest(vectors, seeds, 100)[0].shape == (len(vectors), len(vectors) - 1)
    assert np.isfinite(tsne(vectors)).all()


@pytest.fixture(scope="module")
def cosines(runs):
    model = load(runs / "case-cc")
    columns = np.asarray(model.params.output.weight).T
    rows = zip(model.answers, 1 - cdist(columns, columns, "cosine"), strict=True)
    return {name: {b: cosine for b, cosine in zip(model.answers, row, strict=True) if b != name} for name, row in rows}


def test_neighbors_are_scipys(casejax, runs, cosines):
    found = casejax("neighbors", runs / "case-cc", "--json", "Python")
    assert {row["entity"]: row["cosine"] for row in found} == pytest.approx(cosines["python"], abs=1e-5)
    assert [row["entity"] for row in found] == sorted(cosines["python"], key=cosines["python"].get, reverse=True)


def test_type_accuracy_from_a_table(casejax, runs, table, cosines):
    rows = [("Python", "language"), ("java", "Language."), ("linux", "system"), ("plan9", "system")]
    score = casejax("neighbors", runs / "case-cc", "--types", table("t.csv", ("entity", "type"), rows), "--json")
    right = sum(cosines[a][b] > cosines[a]["linux"] for a, b in (("python", "java"), ("java", "python")))
    assert (score["entities"], score["accuracy"], score["left_out"]) == (3, right / 3, ["plan9"])
    assert score["types"] == {
        "language": {"entities": 2, "accuracy": right / 2},
        "system": {"entities": 1, "accuracy": 0},
    }


def test_refusals(casejax, runs, table):
    assert "no output embeddings" in casejax("neighbors", runs / "cc", "python", refused=True)
    assert "did you mean 'python'" in casejax("neighbors", runs / "case-cc", "pyhton", refused=True)
    for rows, cause in (
        ([("java", "language"), ("java", "island")], "line 3: 'java' already has the type 'language'"),
        ([("java", "")], "line 2: needs both"),
        ([("java", "language")], "two or more"),
    ):
        file = table("t.csv", ("entity", "type"), rows)
        assert cause in casejax("neighbors", runs / "case-cc", "--types", file, refused=True)
