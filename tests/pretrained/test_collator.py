import copy

import jax
import numpy as np
import pytest

from casejax.data.clozes import context_of
from casejax.encoders.base import Shard
from casejax.pretrained.bert import Bert
from casejax.pretrained.collator import MOST_PIECES
from casejax.training.batches import Batches, schedule
from tests.toy import untrained_model

at_masks = jax.jit(Bert.at_masks)


@pytest.fixture(scope="module")
def assembled(make_checkpoint, make_settings):
    model, curriculum = untrained_model(make_settings(make_checkpoint()))
    model.vocabulary.stored.has_questions = True  # so that the head tag leads
    return model, curriculum.prepared


def spelt(model, pieces, text, tags):
    row = model.encode([text], [tags]).inputs["pretrained"]
    assert pieces[row.ids[0, row.blanks[0, 0]]] == "[MASK]"
    return [pieces[piece] for piece in row.ids[row.segments > 0]]


def test_the_head_leads_and_unknown_words_are_spelt(assembled, pieces):
    found = spelt(assembled[0], pieces, "zq is written in ___ .", "Ruby on Rails")
    assert " ".join(found) == "[CLS] ruby on rails - - z ##q is written in [MASK] . [SEP]"


@pytest.mark.parametrize(("before", "after", "kept"), [(500, 500, (29, 29)), (500, 2, (56, 2)), (0, 500, (0, 58))])
def test_long_text_is_windowed_around_the_blank(assembled, pieces, before, after, kept):
    found = spelt(assembled[0], pieces, "web " * before + "___" + " the" * after, "django")
    assert found == ["[CLS]", "django", "-", "-", *["web"] * kept[0], "[MASK]", *["the"] * kept[1], "[SEP]"]


def test_rows_fit_the_texts_unless_the_context_is_full_width(assembled):
    model, prepared = assembled
    context = context_of(
        prepared.clozes, np.argsort(prepared.clozes.before + prepared.clozes.after)[:2], model.vocabulary
    )
    encoder = model.collators["pretrained"]
    assert encoder.collate(context, 64).ids.shape == (2, 16)
    assert encoder.collate(context, context.sides.shape[-1]).ids.shape == (2, MOST_PIECES)


@pytest.mark.parametrize("shards", [1, 12])
def test_packed_equals_unpacked(assembled, shards):
    model, prepared = assembled
    sentences = schedule(prepared, np.zeros(0, np.int32), prepared.size("posts"), 1, 16, 0)
    batches = Batches(prepared, sentences, shards, model.collators, (), model.index)
    every = [batches.shard(step, index) for step in range(batches.steps) for index in range(shards)]
    assert len({str(jax.tree.map(np.shape, examples)) for examples in every}) == 1
    bert, encoder = model.params.encoders["pretrained"], model.collators["pretrained"]
    for examples in every[0], every[-1]:
        context = context_of(prepared.clozes, examples.ids, prepared.vocabulary)
        packed, alone = examples.batch.inputs["pretrained"], encoder.collate(context, 4)
        np.testing.assert_allclose(at_masks(bert, packed), at_masks(bert, alone), atol=1e-5)


def test_the_blanked_word_changes_nothing(assembled):
    model, prepared = assembled
    sentences = np.arange(6)
    clozes = np.arange(prepared.sentence_clozes[6])
    shard = Shard(sentences, clozes, prepared.sentence_clozes.searchsorted(clozes, side="right") - 1)
    changed = copy.copy(prepared)
    changed.clozes = prepared.clozes._replace(tokens=prepared.clozes.tokens.copy())
    first = (np.diff(shard.owners) == 0).nonzero()[0][0]
    changed.clozes.tokens[changed.clozes.blanks[first]] = model.vocabulary.numbers["quick"]
    before, after = (
        at_masks(
            model.params.encoders["pretrained"],
            model.collators["pretrained"].training_collator(each, sentences[None])(shard),
        )
        for each in (prepared, changed)
    )
    np.testing.assert_allclose(before[first], after[first], atol=1e-5)
    assert abs(before[first + 1] - after[first + 1]).max() > 1e-3, "the sentence's other blank does read that word"
