from collections import Counter

import numpy as np
import pytest

from casejax.baselines.ngram import estimate
from casejax.sources.records import Question


def kneser_ney(sentences, order, words):
    """The textbook recursion over tuples. Word 0 opens every sentence."""
    raw = Counter(
        tuple(text[stop - size : stop])
        for text in ([0, *sentence] for sentence in sentences)
        for stop in range(2, len(text) + 1)
        for size in range(1, min(order, stop) + 1)
    )
    extensions = Counter(gram[1:] for gram in raw)
    counts = {gram: raw[gram] if len(gram) == order or gram[0] == 0 else extensions[gram] for gram in raw}

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / words
        seen = [count for gram, count in counts.items() if gram[:-1] == history]
        if not seen:
            return lower
        often = Counter(count for gram, count in counts.items() if len(gram) == len(history) + 1)
        discount = min(max(often[1] / max(often[1] + 2 * often[2], 1), 0.1), 0.9)
        return (max(counts.get((*history, word), 0) - discount, 0) + discount * len(seen) * lower) / sum(seen)

    return lambda before, word: probability((0, *before)[1 - order :], word)


@pytest.mark.parametrize("order", [3, 4, 5])
def test_matches_the_textbook_recursion(untrained, prepared, order):
    model, vocabulary = untrained(f"{order}-gram")[0], prepared.vocabulary
    posts = prepared.post_sentences()[0]
    tokens, lengths = posts.items, posts.lengths
    sentences = [sentence.tolist() for sentence in np.split(tokens, lengths.cumsum()[:-1])]
    reference = kneser_ney(sentences, order, len(vocabulary.words))
    texts = ["", "the", "deploy", "rails is written in", "zebra is written in", "the orm of rails needs", "a zebra"]
    context = model.context_of([Question(f"{text} ___ behind a proxy", ("django",)) for text in texts])
    for text, logits in zip(texts, model.collators[f"{order}-gram"].collate(context, 64), strict=True):
        before = [vocabulary.numbers.get(word, 1) for word in text.split()]
        expected = np.array([reference(before, word) for word in vocabulary.answer_words.tolist()])
        np.testing.assert_allclose(np.exp(logits) / np.exp(logits).sum(), expected / expected.sum(), rtol=1e-4)


def test_bigram_worked_on_paper(untrained, prepared):
    # "the python" twice and "the ruby" once. Each of
    # the three words follows one word only, so D is at its cap of 0.9 and P(python) = 0.1 / 3 + 0.9 / V.
    # The bigrams' counts are 3, 2 and 1, so D = 1 / 3 and P(python | the) = (2 - D + 2 D P(python)) / 3.
    vocabulary = prepared.vocabulary
    tokens = vocabulary.number(["the", "python", "the", "python", "the", "ruby"])[0]
    model = untrained("3-gram")[0]
    model.collators["3-gram"].levels = estimate(tokens, np.array([2, 2, 2]), 2, vocabulary.answer_of)
    logits = model.collators["3-gram"].collate(model.context_of([Question("the ___", ())]), 64)
    unigram = 0.1 / 3 + 0.9 / len(vocabulary.words)
    assert np.exp(logits[0, vocabulary.answer("python")]) == pytest.approx((2 - 1 / 3 + 2 / 3 * unigram) / 3, 1e-5)
