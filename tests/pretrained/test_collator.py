import jax
import numpy as np
import pytest

from casejax.data.clozes import context_of
from casejax.pretrained.bert import Bert
from casejax.pretrained.collator import MOST_PIECES
from tests.toy import batches_of, shards_of, untrained_model, with_other_answer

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
    every = list(shards_of(batches_of(model, prepared, prepared.sentences("posts"), 16, shards)))
    bert, encoder = model.params.encoders["pretrained"], model.collators["pretrained"]
    for examples in every[0], every[-1]:
        context = context_of(prepared.clozes, examples.ids, prepared.vocabulary)
        packed, alone = examples.batch.inputs["pretrained"], encoder.collate(context, 4)
        found, is_real = np.asarray(at_masks(bert, packed)), examples.weights > 0
        assert np.isfinite(found).all()
        np.testing.assert_allclose(found[is_real], at_masks(bert, alone)[is_real], atol=1e-5)


def test_the_blanked_word_changes_nothing(assembled):
    model, prepared = assembled
    first = prepared.sentence_clozes[(np.diff(prepared.sentence_clozes) > 1).argmax()]
    sentences = prepared.sentence_clozes.searchsorted([first])
    before, after = (
        at_masks(model.params.encoders["pretrained"], examples.batch.inputs["pretrained"])
        for each in (prepared, with_other_answer(prepared, first, "quick"))
        for examples in shards_of(batches_of(model, each, sentences, 99))
    )
    np.testing.assert_allclose(before[0], after[0], atol=1e-5)
    assert abs(before[1] - after[1]).max() > 1e-3, "the sentence's other blank does read that word"
