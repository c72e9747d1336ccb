import copy

import jax
import numpy as np
import pytest

from casejax.data.clozes import context_of
from casejax.data.counts import counted_keys
from casejax.data.keys import KEYS
from casejax.model.fusion import embed, encode_states, fuse
from casejax.model.loss import cloze_loss
from casejax.training.stages import FINETUNE
from casejax.training.train import assemble, plan
from tests.reference import dense_table, shaken
from tests.toy import settings_for


@pytest.fixture(scope="module")
def setup(toy):
    model, curriculum = assemble(*plan(settings_for(toy, "case-gated")))
    model.params = shaken(model.params, scale=0.1)
    return model, curriculum, curriculum.plan(FINETUNE, 1)[0]


@jax.jit
def logits_of(params, tables, batch):
    return fuse(params, tables, batch, encode_states(params, batch, embed(params.words, batch)))


def test_an_epoch_holds_every_cloze_once_in_one_shape(setup):
    _, curriculum, batches = setup
    shards = [batches.shard(step, 0) for step in range(batches.steps)]
    assert len({str(jax.tree.map(np.shape, shard)) for shard in shards}) == 1
    seen = np.concatenate([shard.names[shard.weights > 0] for shard in shards])
    assert sorted(seen) == list(range(len(curriculum.prepared.clozes.blanks)))


def test_the_shared_sweep_gives_the_loss_and_gradients_of_one_example_for_each_blank(setup):
    model, curriculum, batches = setup
    packed = batches.shard(0, 0)
    clozes = curriculum.prepared.clozes
    assert len(set(clozes.blanks[packed.names] - clozes.before[packed.names])) < packed.weights.sum()
    apart = model._batch(context_of(clozes, packed.names, model.vocabulary)).replace(left_out=packed.batch.left_out)

    @jax.jit
    @jax.value_and_grad
    def loss(params, examples):
        return cloze_loss(params, embed(params.words, examples.batch), model.tables, examples, rate=0.2)

    ours, theirs = loss(model.params, packed), loss(model.params, packed.replace(batch=apart))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3), ours, theirs)


def test_the_word_under_a_blank_cannot_reach_its_own_logits(setup):
    model, curriculum, batches = setup
    before = batches.shard(0, 0)
    prepared = copy.copy(curriculum.prepared)
    prepared.clozes = prepared.clozes._replace(tokens=prepared.clozes.tokens.copy())
    prepared.clozes.tokens[prepared.clozes.blanks[before.names[1]]] = model.vocabulary.numbers["widget7"]
    context = context_of(prepared.clozes, slice(None), model.vocabulary)
    prepared.keys = lambda kinds: {kind: KEYS[kind](context) for kind in kinds}
    after = type(curriculum)(**vars(curriculum) | {"prepared": prepared}).plan(FINETUNE, 1)[0].shard(0, 0)

    old, new = (logits_of(model.params, model.tables, shard.batch.replace(left_out=None)) for shard in (before, after))
    assert after.answers[1] != before.answers[1]
    np.testing.assert_array_equal(old[1], new[1])
    assert not np.allclose(old, new), "the sentence's other blanks do see the word"


def test_leaving_out_equals_counting_again_without_the_example(setup):
    model, curriculum, batches = setup
    prepared, shards = curriculum.prepared, (batches.shard(step, 0) for step in range(batches.steps))
    shard = next(shard for shard in shards if len(set(shard.batch.kinds)) == 3)
    words = prepared.clozes.tokens[prepared.clozes.blanks]
    context = context_of(prepared.clozes, slice(None), model.vocabulary)
    table, left_out = dense_table(model.tables.shelves["counts"]), shard.batch.left_out
    for channel in model.tables.channels:
        source, kind = channel.table.split(".")
        if source not in ("posts", "questions"):
            continue
        asked, counted = KEYS[channel.keys](context), counted_keys(kind, KEYS[kind](context), words)
        for q, cloze in enumerate(shard.names):
            own = prepared.array("members")[slice(*prepared.array("own")[cloze])]
            others = np.setdiff1d(np.arange(*prepared.manifest.clozes[source]), own)
            if prepared.clozes.kinds[cloze] == 1 and prepared.clozes.tags[cloze, 0]:
                assert prepared.clozes.tags[cloze, 0] not in prepared.clozes.tags[others, 0] or source == "posts"
            assert cloze not in others
            for k, key in enumerate(asked[cloze]):
                hits = (counted[others] == key).sum(1) * (key != 0)
                rebuilt = np.bincount(model.vocabulary.answer_of[words[others]], hits, len(model.answers))
                row = table[shard.batch.rows[channel.name][q, k]].copy()
                np.subtract.at(row, left_out.answers[q], left_out.counts[channel.name][q, k])
                np.testing.assert_array_equal(row, rebuilt, channel.name)
