"""Each encoder against plain NumPy, one question and one step at a time."""

import jax
import numpy as np
import pytest

import casejax
from casejax.baselines.gated_attention import UNREAD_PROBABILITY
from casejax.data.clozes import context_of
from casejax.model.batch import Batch
from casejax.sources.records import Question
from casejax.training.loss import states_from_vectors, word_vectors
from tests.toy import batches_of, shards_of, with_other_answer

TAGS = ("django", "python", "orm")
QUESTION = Question("it is written in ___ with a proxy", TAGS)
BEFORE, AFTER = ["django", "--", "it", "is", "written", "in"], ["with", "a", "proxy"]


@jax.jit
def states(params, batch):
    return states_from_vectors(params, batch, word_vectors(params, batch))


def softmax(x):
    return np.exp(x - x.max(-1, keepdims=True)) / np.exp(x - x.max(-1, keepdims=True)).sum(-1, keepdims=True)


def cell(gru, h, x):
    from_x, from_h = (np.split(v @ layer.weight + layer.bias, 3) for v, layer in ((x, gru.input), (h, gru.hidden)))
    reset, update = (1 / (1 + np.exp(-from_x[i] - from_h[i])) for i in (0, 1))
    return (1 - update) * np.tanh(from_x[2] + reset * from_h[2]) + update * h


def run(gru, inputs):
    found = [np.zeros(gru.units)]
    for x in inputs:
        found.append(cell(gru, found[-1], x))
    return np.array(found[1:])


def at_blank(bigru, before, after):
    return np.append(run(bigru.forward, before)[-1], run(bigru.backward, after[::-1])[-1])


def vectors(model, words):
    return np.asarray(model.params.words)[model.vocabulary.vector_rows(model.vocabulary.number(words)[0])]


def tag_vectors(model, name, tags):
    rows = [model.collators[name].tags.tolist().index(model.vocabulary.numbers[tag]) for tag in tags]
    return np.asarray(model.params.encoders[name].table)[rows]


def weights(model, name):
    return jax.device_get(model.params.encoders[name])


def assert_state(model, expected, question=QUESTION, as_post=False):
    found = casejax.states(model.params, model.batch_of([question], as_post))[0]
    np.testing.assert_allclose(found[-len(expected) :], expected, atol=2e-5)


def test_average_embedding(untrained):
    model = untrained("case-ae")[0]
    assert_state(model, tag_vectors(model, "tag-average", TAGS).mean(0))
    np.testing.assert_array_equal(tag_vectors(model, "tag-average", ["python"]), vectors(model, ["python"]))


@pytest.mark.parametrize("tags", [TAGS, TAGS[::-1], TAGS[:1], ()])
def test_set_encoder_takes_a_step_for_each_tag_in_any_order(untrained, tags):
    model = untrained("case-se")[0]
    embedded, q, r = tag_vectors(model, "tag-set", sorted(tags)), np.zeros(4), np.zeros(4)
    for _ in tags:
        q = cell(weights(model, "tag-set").gru, q, np.append(q, r))
        r = softmax(embedded @ q) @ embedded
    assert_state(model, np.append(q, r), QUESTION._replace(tags=tags))


@pytest.mark.parametrize(("name", "tags"), [("bigru-pt-1", TAGS[:1]), ("bigru-pt-5", TAGS)])
def test_prepended_tags(untrained, name, tags):
    model = untrained(name)[0]
    for as_post, before in (True, [*tags, *BEFORE[2:]]), (False, [*tags[1:], *BEFORE]):
        expected = at_blank(weights(model, name), vectors(model, before), vectors(model, AFTER))
        assert_state(model, expected, as_post=as_post)


def test_conditioned_bigru(untrained):
    model = untrained("cbigru")[0]
    tag = tag_vectors(model, "cbigru", TAGS[:1])
    sides = (np.hstack([tag.repeat(len(words), 0), vectors(model, words)]) for words in (BEFORE, AFTER))
    assert_state(model, at_blank(weights(model, "cbigru").bigru, *sides))


def test_window_adds_a_term_for_each_word_at_its_position(untrained):
    model = untrained("window")[0]
    layer = weights(model, "window").positions
    words = {0: "in", 1: "written", 2: "is", 3: "it", 4: "with", 5: "a", 6: "proxy"}
    terms = [vectors(model, [word])[0] @ layer.weight.reshape(8, 4, -1)[place] for place, word in words.items()]
    assert_state(model, layer.bias + sum(terms))


@pytest.mark.parametrize("name", ["ga-sd", "ga-ld"])
def test_gated_attention(untrained, name):
    model = untrained(name, documents=2)[0]
    reader, (found,) = weights(model, name), model.collators[name].found(model.context_of([QUESTION]))
    words = [model.vocabulary.words[word] for word in found.words]

    def read(layer, inputs):
        return np.hstack([run(layer.forward, inputs), run(layer.backward, inputs[::-1])[::-1]])

    document = vectors(model, words)
    asked = [read(layer, vectors(model, [*BEFORE, "___", *AFTER])) for layer in reader.question_layers]
    for layer, question in zip(reader.document_layers[:2], asked, strict=False):
        document = read(layer, document)
        document = document * (softmax(document @ question.T) @ question)
    flags = np.array([[word in BEFORE + AFTER] for word in words])
    scores = np.exp(read(reader.document_layers[2], np.hstack([document, flags])) @ asked[2][len(BEFORE)])
    sums = np.array([scores[np.array(words) == answer].sum() for answer in model.answers])
    assert_state(model, np.log(sums / sums.sum() + UNREAD_PROBABILITY))


def training_batch(model, prepared, sentences):
    return next(shards_of(batches_of(model, prepared, sentences, 999)))


def asked_batch(model, prepared, clozes, tags=None):
    context = context_of(prepared.clozes, clozes, prepared.vocabulary)
    context.tags = context.tags if tags is None else tags
    return Batch({name: collator.collate(context, 16) for name, collator in model.collators.items()}, {}, context.kinds)


@pytest.mark.parametrize("name", ["case-ae", "case-se", "bigru-pt-1", "bigru-pt-5", "cbigru", "window"])
def test_training_rows_give_the_same_states_and_hide_each_blank(untrained, prepared, name):
    model, sentences = untrained(name)[0], np.append(prepared.sentences("posts"), prepared.sentences("questions"))
    batches, tags = batches_of(model, prepared, sentences, 999), None
    gather = jax.jit(batches.gather)
    examples = gather(batches.lay_out(0), batches.sentences[0, 0])
    clozes, packed = (
        np.asarray(examples.ids[: batches.sizes[0]]),
        states(model.params, examples.batch)[: batches.sizes[0]],
    )
    if name == "cbigru":
        owners, tags = prepared.sentence_clozes.searchsorted(clozes, "right") - 1, prepared.clozes.tags[clozes]
        tags = np.array([[np.resize(own[own > 0], owner + 1)[-1]] for own, owner in zip(tags, owners, strict=True)])
    np.testing.assert_allclose(
        packed, casejax.states(model.params, asked_batch(model, prepared, clozes, tags)), atol=2e-5
    )

    for place, cloze in enumerate(clozes):
        batches.prepared = with_other_answer(prepared, cloze, "written")
        after = states(model.params, gather(batches.lay_out(0), batches.sentences[0, 0]).batch)
        np.testing.assert_array_equal(np.asarray(after)[place], np.asarray(packed)[place])


def test_the_reader_trains_only_on_questions_whose_documents_hold_the_answer(untrained, prepared):
    model = untrained("ga-sd", documents=2)[0]
    examples = training_batch(model, prepared, np.append(prepared.sentences("posts"), prepared.sentences("questions")))
    trained = np.asarray(states(model.params, examples.batch))
    is_read = trained.any(1)
    assert {model.answers[answer] for answer in examples.answers[is_read]} == {"java", "ruby"}
    assert (examples.ids[is_read] >= prepared.size("posts")).all()
    asked = casejax.states(model.params, asked_batch(model, prepared, examples.ids[is_read]))
    np.testing.assert_allclose(trained[is_read], asked, atol=2e-5)
