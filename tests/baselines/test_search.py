import math
from collections import Counter

import numpy as np
import pytest

from casejax.baselines.heuristics import word_distances
from casejax.baselines.search import Found
from casejax.sources.records import Question

DJANGO = "django is a framework written in ___ ."


def retrieved(model, text, *tags):
    (reader,) = model.collators.values()
    (found,) = reader.found(model.context_of([Question(text, tags)]))
    words = np.array(model.vocabulary.words)[found.words]
    return [" ".join(words[found.ranks == rank]) for rank in np.unique(found.ranks)]


def ranked(model, text, *tags):
    (reader,) = model.collators.values()
    logits = reader.collate(model.context_of([Question(text, tags)]), 64)[0]
    return [model.answers[answer] for answer in np.argsort(-logits)]


@pytest.mark.parametrize("name", ["mf-i-sd", "mf-i-ld"])
def test_scores_are_bm25(untrained, name):
    model = untrained(name, documents=9)[0]
    search, numbers = model.collators[name].search, model.vocabulary.numbers
    documents = [Counter(search.documents.row(n).tolist()) for n in range(len(search.documents.starts) - 1)]
    assert len(documents) == {"mf-i-sd": 10, "mf-i-ld": 6}[name]
    mean = np.mean([document.total() for document in documents])

    def term(word, document):
        holders = sum(word in each for each in documents)
        idf = math.log(1 + (len(documents) - holders + 0.5) / (holders + 0.5))
        return idf * document[word] * 2.2 / (document[word] + 1.2 * (0.25 + 0.75 * document.total() / mean))

    content = [numbers[word] for word in ("python", "written", "server")]
    in_query = np.isin(np.arange(len(numbers) + 1), [*content, numbers["the"], numbers["."]])
    expected = [sum(term(word, document) for word in content) for document in documents]
    np.testing.assert_allclose(search.scores(np.arange(len(documents)), in_query), expected, rtol=1e-5)


def test_searches_under_the_head_or_else_by_mentions(untrained):
    model = untrained("mf-i-sd", documents=9)[0]
    assert retrieved(model, "it is written in ___", "rails") == [
        "rails is written in ruby .",
        "the orm of rails needs ruby .",
    ]
    assert retrieved(model, "it is in ___", "flask") == ["deploy flask behind a proxy server in python behind flask ."]
    assert retrieved(model, "it is in ___", "flask-zebra") == retrieved(model, "it is in ___", "flask")
    assert len(retrieved(model, "a proxy for ___")) == 2
    assert retrieved(model, "___", "zebra") == []
    assert ranked(model, "___", "zebra")[0] == "python"


@pytest.mark.parametrize("size", ["sd", "ld"])
def test_most_frequent(untrained, size):
    # Under django: python 4 times, server twice, orm once.
    text = "in python it has an ___"
    assert ranked(untrained(f"mf-i-{size}", documents=9)[0], text, "django")[:3] == ["python", "server", "orm"]
    assert ranked(untrained(f"mf-e-{size}", documents=9)[0], text, "django")[:2] == ["server", "orm"]


@pytest.mark.parametrize("name", ["wd-sd", "wd-ld"])
def test_word_distance(untrained, name):
    model = untrained(name, documents=9)[0]
    words = model.vocabulary.number(model.vocabulary.lexicon.tokens("written in ruby needs a java server written"))[0]
    found = Found(words, np.array([0, 0, 0, 0, 0, 0, 1, 1]), np.zeros(0, int))
    sides = model.context_of([Question("written in ___ the needs", ())]).sides[0]
    answers, sums = word_distances(model.collators[name].search, sides, found)
    # "written" is expected two before the candidate and "needs" two after it, in the same document.
    expected = {"ruby": 0 + 1, "java": 3 + 4, "server": 3 + 8}
    assert {model.answers[answer]: total for answer, total in zip(answers, sums, strict=True)} == expected
    assert ranked(model, "the ___ of django needs", "django")[0] == "orm"


def test_the_number_of_documents_is_the_fewest_that_do_best_on_dev(untrained):
    assert untrained("mf-i-sd")[0].collators["mf-i-sd"].documents == 1


def test_released_contexts_are_found_by_text_and_head(untrained):
    model = untrained("mf-i-sd", release=True, documents=9)[0]
    assert [text.split()[0] for text in retrieved(model, DJANGO, "django")] == ["ruby", "the"]
    assert not any("framework" in text for text in retrieved(model, DJANGO, "django")), "that one is the question"
    assert ranked(model, DJANGO, "django")[0] == "ruby"
    assert ranked(model, DJANGO, "spring")[0] == "java"


def test_survival(untrained):
    model = untrained("mf-i-sd", documents=1)[0]
    answers = np.array([model.vocabulary.answer(name) for name in ("python", "orm", "java", "zebra")])
    stages = model.collators["mf-i-sd"].survival(model.context_of([Question(DJANGO, ("django",))] * 4), answers)
    assert {stage: alive.tolist() for stage, alive in stages.items()} == {
        "in the corpus": [True, True, True, False],
        "under the tag": [True, True, False, False],
        "retrieved": [True, False, False, False],
    }
