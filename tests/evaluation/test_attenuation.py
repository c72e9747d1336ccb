import numpy as np

from casejax import load
from casejax.evaluation.attenuation import by_frequency
from casejax.evaluation.diagnose import diagnose
from casejax.run.folder import RunFolder


def values(rows):
    return [tuple(row.values()) for row in rows]


def test_the_funnel_of_counts_alone(casejax, runs):
    scores = casejax("eval", runs / "cc", "--split", "test", "--json")
    assert scores["accuracy"] == 0.4
    assert values(scores["attenuation"]) == [
        ("is a candidate", 0.8, 0.2, 0),
        ("has any evidence", 0.4, 0.4, 0),
        ("in the top 100", 0.4, 0, 0.4),
        ("in the top 10", 0.4, 0, 0.4),
        ("in the top 1", 0.2, 0.2, 0.2),
    ]
    assert values(scores["by_frequency"]["answer"]) == [("0", 2, 0), ("1 to 9", 1, 0), ("10 to 99", 2, 1)]
    assert values(scores["by_frequency"]["tag"])[0] == ("0", 1, 1)
    assert "has any evidence 40.0 40.0 0.0" in " ".join(casejax("eval", runs / "cc", "--split", "test").split())


def test_a_system_that_searches_names_the_stages(runs):
    class Search:
        def survival(self, context, answers):
            found = np.arange(len(answers))
            return {"in the corpus": found != 2, "under the tag": found < 2, "retrieved": found < 1}

    run, model = RunFolder(runs / "cc"), load(runs / "cc")
    model.collators = {"search": Search()}
    rows = diagnose(model, run.description(), run.questions()["test"], np.array([1, 2, 3, 0, 4]))["attenuation"]
    alive = {row["stage"]: row["alive"] for row in rows}
    assert alive == {"in the corpus": 0.6, "under the tag": 0.4, "retrieved": 0.2, "chosen": 0.2}


def test_the_edges_of_the_frequency_bands():
    rows = by_frequency(np.array([0, 1, 9, 10, 1000, 10**6]), np.array([0, 1, 0, 1, 1, 1], bool))
    assert values(rows) == [("0", 1, 0), ("1 to 9", 2, 0.5), ("10 to 99", 1, 1), ("1,000 or more", 2, 1)]
