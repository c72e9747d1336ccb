"""The model in float64 NumPy, written the plain way."""

import jax
import numpy as np


def doubles(tree):
    return jax.tree.map(lambda x: np.asarray(x, np.float64), tree)


def shaken(tree, seed=0, scale=0.3):
    """With noise on every weight, so that no bias or gate is zero."""
    random = np.random.default_rng(seed)
    return jax.tree.map(lambda x: (np.asarray(x) + scale * random.normal(size=np.shape(x))).astype(np.float32), tree)


def cell(gru, h, x):
    x_r, x_z, x_n = np.split(x @ gru.input.weight + gru.input.bias, 3, -1)
    h_r, h_z, h_n = np.split(h @ gru.hidden.weight + gru.hidden.bias, 3, -1)
    r, z = 1 / (1 + np.exp(-x_r - h_r)), 1 / (1 + np.exp(-x_z - h_z))
    return (1 - z) * np.tanh(x_n + r * h_n) + z * h


def last_state(gru, vectors):
    h = np.zeros(gru.units)
    for x in vectors:
        h = cell(gru, h, x)
    return h


def dense_table(table):
    table = jax.device_get(table)
    counts = np.array(table.dense[table.dense_rows], np.float64)
    rows = np.repeat(np.arange(len(counts)), np.diff(table.starts))
    counts[rows, table.answers.ravel()[: len(rows)]] = table.values.ravel()[: len(rows)]
    return counts


def log_softmax(logits):
    logits = logits - logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def case_cc(params, tables, batch):
    params, counts, (lookup,) = doubles(params), dense_table(tables.stacks["counts"]), batch.lookups.values()
    gru, logits = params.encoders["bigru"], []
    for sides, tags, kind in zip(batch.inputs["bigru"].tokens, lookup.rows, batch.kinds, strict=True):
        before, after = (params.words[side[side > 0][::-1]] for side in sides)
        h = np.concatenate([last_state(gru.forward, before), last_state(gru.backward, after)])
        known = [counts[tag] / counts[tag].sum() for tag in tags if counts[tag].any()]
        g = np.mean(known, 0) if known else 0
        fused = h @ params.output.weight + params.output.bias + np.log(g + 1e-4)
        log_temperature = np.interp(np.exp(log_softmax(fused).max()), [0, 1], params.log_temperature[kind])
        logits.append(fused / np.exp(log_temperature))
    return log_softmax(np.array(logits))
