import dataclasses

import jax
import numpy as np
import pytest

from casejax.data.clozes import context_of
from casejax.data.counts import counted_keys
from casejax.data.keys import KEYS
from casejax.model.gated import Gated, linear_log1p
from casejax.training.feed import feed
from casejax.training.gradients import for_training
from casejax.training.loss import cloze_loss, states_from_vectors, word_vectors
from casejax.training.mesh import make_mesh
from casejax.training.schedule import thinned_posts
from casejax.training.stages import FINETUNE
from casejax.training.step import init_state, make_steps
from tests.reference import dense_table, shaken
from tests.toy import settings_for, shards_of, untrained_model, with_other_answer


@pytest.fixture(scope="module")
def setup(toy):
    model, curriculum = untrained_model(settings_for(toy, "case-gated"))
    model.params = shaken(model.params, scale=0.1)
    return model, curriculum, list(shards_of(curriculum.set_up(FINETUNE, model.index, 1)[0]))


@jax.jit
def logits_of(params, tables, batch):
    h = states_from_vectors(params, batch, word_vectors(params, batch))
    return params.fuse(tables, batch, h, params.log_f(batch, h))


def with_nothing_left_out(batch):
    return batch.replace(lookups={name: lookup.replace(left_out=None) for name, lookup in batch.lookups.items()})


def test_an_epoch_holds_every_cloze_once(setup):
    _, curriculum, shards = setup
    seen = np.concatenate([shard.ids[shard.weights > 0] for shard in shards])
    assert sorted(seen) == list(range(len(curriculum.prepared.clozes.blanks)))


def test_a_corpus_that_comes_in_chunks_gives_each_cloze_the_same_logits(setup, monkeypatch):
    def by_cloze(shards):
        ids = np.concatenate([shard.ids[shard.weights > 0] for shard in shards])
        logits = [logits_of(model.params, model.tables, shard.batch)[shard.weights > 0] for shard in shards]
        return np.concatenate(logits)[ids.argsort()]

    model, curriculum, whole = setup
    monkeypatch.setattr("casejax.training.batches._CHUNK_BYTES", 300_000)
    monkeypatch.setattr("casejax.training.batches._SENTENCES_AT_ONCE", 100)
    batches = curriculum.set_up(FINETUNE, model.index, 1)[0]
    questions = [np.isin(chunk, curriculum.prepared.sentences("questions")).sum() for chunk in batches.chunks]
    assert len(questions) > 1 and np.ptp(questions) <= 1
    np.testing.assert_allclose(by_cloze(list(shards_of(batches))), by_cloze(whole), atol=1e-4)

    resumed = list(feed(batches, make_mesh(jax.devices()), batches.steps_per_chunk))
    np.testing.assert_array_equal(resumed[0][0].tokens, batches.lay_out(1).tokens)
    np.testing.assert_array_equal(
        np.concatenate([rows for _, rows in resumed]), batches.sentences[batches.steps_per_chunk :]
    )


def test_the_train_steps_loss_and_gradients_are_autodiffs_of_one_example_for_each_blank(setup, optimised):
    model, curriculum, shards = setup
    packed, clozes = shards[0], curriculum.prepared.clozes
    assert len(set(clozes.blanks[packed.ids] - clozes.before[packed.ids])) < packed.weights.sum()
    apart = model.collate(context_of(clozes, packed.ids, model.vocabulary)).replace(lookups=packed.batch.lookups)

    def as_trained(params):
        params, tables = for_training((params, model.tables), "float32")
        return cloze_loss(params, word_vectors(params, packed.batch), tables, packed)

    def plain(params):
        log_probs = jax.nn.log_softmax(params.logits(model.tables, apart))
        return -(packed.weights * log_probs[np.arange(len(apart)), packed.answers]).sum()

    ours, theirs = (jax.jit(jax.value_and_grad(loss))(model.params) for loss in (as_trained, plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3), ours, theirs)


def test_the_word_under_a_blank_cannot_reach_its_own_logits(setup):
    model, curriculum, shards = setup
    before = shards[0]
    prepared = with_other_answer(curriculum.prepared, before.ids[1], "widget7")
    context = context_of(prepared.clozes, slice(None), model.vocabulary)
    prepared.keys = lambda kinds: {kind: KEYS[kind](context) for kind in kinds}
    after = next(shards_of(dataclasses.replace(curriculum, prepared=prepared).set_up(FINETUNE, model.index, 1)[0]))

    old, new = (logits_of(model.params, model.tables, with_nothing_left_out(shard.batch)) for shard in (before, after))
    assert after.answers[1] != before.answers[1]
    np.testing.assert_array_equal(old[1], new[1])
    assert not np.allclose(old, new), "the sentence's other blanks do see the word"


@pytest.mark.parametrize("name", ["case-gated", "case-cc"])
def test_leaving_out_equals_counting_again_without_the_example(toy, name):
    model, curriculum = untrained_model(settings_for(toy, name))
    prepared, batches = curriculum.prepared, curriculum.set_up(FINETUNE, model.index, 1)[0]
    shard = max(shards_of(batches), key=lambda shard: len(set(shard.batch.kinds)))
    words = prepared.clozes.answer_words(slice(None))
    context = context_of(prepared.clozes, slice(None), model.vocabulary)
    table, lookup = dense_table(model.tables.stacks["counts"]), shard.batch.lookups["counts"]
    for channel, weights in zip(model.channels, np.asarray(model.tables.answer_weights), strict=True):
        source, kind = channel.table.split(".")
        if source not in ("posts", "questions"):
            continue
        asked, counted = KEYS[channel.keys](context), counted_keys(kind, KEYS[kind](context), words)
        for q, cloze in enumerate(shard.ids):
            group = prepared.array("members")[slice(*prepared.array("groups")[cloze])]
            others = np.setdiff1d(np.arange(*prepared.summary.clozes[source]), group)
            if prepared.clozes.kinds[cloze] == 1 and prepared.clozes.tags[cloze, 0]:
                assert prepared.clozes.tags[cloze, 0] not in prepared.clozes.tags[others, 0] or source == "posts"
            assert cloze not in others
            for k, key in enumerate(asked[cloze], lookup.channels.index(channel.name)):
                hits = (counted[others] == key).sum(1) * (key != 0)
                rebuilt = np.bincount(model.vocabulary.answer_of[words[others]], hits, len(model.answers))
                row = (table[lookup.rows[q, k]] / weights).round()
                np.subtract.at(row, lookup.left_out.answers[q], lookup.left_out.counts[q, k])
                np.testing.assert_array_equal(row, rebuilt, channel.name)


def test_the_gated_model_leaves_out_counts_at_their_tables_weights(setup):
    model, _, shards = setup
    batch = shards[0].batch
    lookup, names = batch.lookups["counts"], [channel.name for channel in model.channels]
    weights = np.asarray(model.tables.answer_weights)[[names.index(name) for name in lookup.channels]]
    counts = (dense_table(model.tables.stacks["counts"])[lookup.rows] / weights).round()
    cells = np.arange(len(batch))[:, None, None], np.arange(len(weights))[:, None], lookup.left_out.answers[:, None]
    np.subtract.at(counts, cells, lookup.left_out.counts)
    expected = linear_log1p((counts * weights / (counts.sum(-1, keepdims=True) + 3)).astype(np.float32)).sum(1)

    nothing, ones = np.zeros(expected.shape, np.float32), np.ones((len(batch), len(names)), np.float32)
    found = jax.jit(Gated.add_evidence)(
        model.params, nothing, ones, model.tables, batch.replace(lookups={"counts": lookup})
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_thinning_keeps_every_sentence_with_a_rare_answer_and_some_of_the_others(setup, monkeypatch):
    prepared = setup[1].prepared
    mentions = np.array(prepared.summary.mentions)
    rare = np.median(mentions[mentions > 0])
    monkeypatch.setattr("casejax.training.schedule._COMMON_SHARE", rare / np.maximum(mentions, 1).sum())
    posts = prepared.sentences("posts")
    assert len(thinned_posts(prepared, 1, np.random.default_rng(0))[0]) == len(posts), "so few have none to spare"
    monkeypatch.setattr("casejax.training.schedule.MANY_CLOZES", 0)
    by_cloze = mentions[prepared.vocabulary.answer_of[prepared.clozes.answer_words(slice(prepared.size("posts")))]]
    rarest = np.minimum.reduceat(by_cloze, prepared.sentence_clozes[posts])
    turns = np.bincount(np.concatenate(thinned_posts(prepared, 20, np.random.default_rng(0))), minlength=len(posts))
    np.testing.assert_allclose(turns, 20 * np.minimum(np.sqrt(rare / rarest), 1), atol=1.01)
    assert turns.min() < 18


@pytest.mark.parametrize(("units", "batch_size"), [(1, 1), (33, 7)])
def test_bfloat16_steps_run_at_odd_sizes(toy, units, batch_size, optimised):
    settings = settings_for(toy, "bigru", precision="bfloat16", batch_size=batch_size)
    model, curriculum = untrained_model(settings | {"model": settings["model"] | {"units": units}})
    mesh, (batches, config) = make_mesh(jax.devices()), curriculum.set_up(FINETUNE, model.index, 1)
    steps = make_steps(batches, config, mesh)
    losses = steps(init_state(model.params, config), model.tables, *next(feed(batches, mesh)))[1]
    assert 0 < losses.mean() < 2 * np.log(len(model.answers))
