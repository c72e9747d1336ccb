import jax
import numpy as np
import pytest

from casejax.data.clozes import context_of, to_context
from casejax.pretrained.bert import Bert
from casejax.pretrained.segments import MOST_PIECES, Segmenter
from casejax.pretrained.transformer import Pieces
from casejax.sources.records import Question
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


def segments_of(model, pieces, words, blanks, longest=MOST_PIECES):
    """The segments of a sentence with blanks at these places: each one's clozes, and its text."""
    questions = [Question(" ".join([*words[:blank], "___", *words[blank + 1 :]]), ()) for blank in blanks]
    segmenter = Segmenter(model.collators["pretrained"].pieces.splitter, longest)
    found = list(segmenter.multi_mask(to_context(questions, model.vocabulary), np.zeros(len(blanks))))
    for _, segment in found:
        assert segment.masks == [place for place, piece in enumerate(segment.ids) if pieces[piece] == "[MASK]"]
    return [(clozes, " ".join(pieces[piece] for piece in segment.ids[1:-1])) for clozes, segment in found]


def test_blanks_share_a_segment_unless_they_are_near(assembled, pieces):
    words = ["django", "is", "a", "web", "framework", "written", "in", "python"]
    assert segments_of(assembled[0], pieces, words, [0, 3, 7]) == [
        ([0, 2], "[MASK] is a web framework written in [MASK]"),
        ([1], "django is a [MASK] framework written in python"),
    ]


@pytest.mark.parametrize(("longest", "groups"), [(64, [[0, 1, 2], [3, 4]]), (12, [[0, 1], [2, 3], [4]])])
def test_a_segment_has_at_most_three_masks_and_only_those_that_fit(assembled, pieces, longest, groups):
    found = segments_of(assembled[0], pieces, ["the"] * 25, range(2, 25, 5), longest)
    assert [clozes for clozes, _ in found] == groups
    assert all(len(text.split()) + 2 == min(longest, 27) for _, text in found)


@pytest.mark.parametrize("shards", [1, 12])
def test_packed_equals_unpacked(assembled, shards):
    model, prepared = assembled
    every = list(shards_of(batches_of(model, prepared, prepared.sentences("posts"), 16, shards)))
    bert, segmenter = model.params.encoders["pretrained"], model.collators["pretrained"].pieces.segmenter
    clozes = np.arange(prepared.size("posts"))
    ids, masks = np.zeros((len(clozes), MOST_PIECES), np.int32), np.zeros((len(clozes), 1), np.int32)
    context = context_of(prepared.clozes, clozes, prepared.vocabulary)
    for sharing, segment in segmenter.multi_mask(context, prepared.sentence_clozes.searchsorted(clozes, "right")):
        ids[sharing, : len(segment.ids)], masks[sharing, 0] = segment.ids, segment.masks
    assert ((ids == segmenter.splitter.mask).sum(1) > 1).any(), "some clozes do share"
    for examples in every[0], every[-1]:
        rows = ids[examples.ids]
        alone = Pieces(rows, np.indices(rows.shape)[1], (rows > 0).astype(np.int32), masks[examples.ids])
        found, is_real = np.asarray(at_masks(bert, examples.batch.inputs["pretrained"])), examples.weights > 0
        assert np.isfinite(found).all()
        np.testing.assert_allclose(found[is_real], at_masks(bert, alone)[is_real], atol=1e-5)


@pytest.mark.parametrize("is_shared", [True, False])
def test_the_blanked_word_changes_nothing(assembled, monkeypatch, is_shared):
    monkeypatch.setattr("casejax.pretrained.segments._FEWEST_WORDS_APART", 1 if is_shared else 99)
    model, prepared = assembled
    first = prepared.sentence_clozes[(np.diff(prepared.sentence_clozes) > 1).argmax()]
    sentences = prepared.sentence_clozes.searchsorted([first])
    before, after = (
        at_masks(model.params.encoders["pretrained"], examples.batch.inputs["pretrained"])
        for each in (prepared, with_other_answer(prepared, first, "quick"))
        for examples in shards_of(batches_of(model, each, sentences, 99))
    )
    np.testing.assert_allclose(before[0], after[0], atol=1e-5)
    other_blank_reads_it = abs(before[1] - after[1]).max() > 1e-3
    assert other_blank_reads_it != is_shared
