"""CASE from its building blocks, on arrays of your own: `python examples/building_blocks.py`.

The made-up task has four answers in two types. The word before the blank tells the type, and the tag tells which
answer of that type, so neither f nor g can beat one in two alone.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.sparse

import casejax

WORDS, ANSWERS, TAGS, SIZE = 10, 4, 3, 16  # word 0 and tag 0 are padding

random = np.random.default_rng(0)
sides = random.integers(3, WORDS, (256, 2, 5))  # the words before and after each blank, nearest first
sides[:, 0, 0] = random.integers(1, 3, 256)
tags = random.integers(1, TAGS, (256, 1))
answers = 2 * (sides[:, 0, 0] - 1) + tags[:, 0] - 1

counts = scipy.sparse.csr_array((np.ones(256), (tags[:, 0], answers)), shape=(TAGS, ANSWERS))
table = casejax.make_table(counts.indptr, counts.indices, counts.data, size=ANSWERS)

keys = jax.random.split(jax.random.key(0), 3)
params = {
    "words": jax.random.normal(keys[0], (WORDS, SIZE)),
    "forward": casejax.init_gru(keys[1], inputs=SIZE, units=SIZE),
    "backward": casejax.init_gru(keys[2], inputs=SIZE, units=SIZE),
    "W": jnp.zeros((2 * SIZE, ANSWERS)),
    "b": jnp.zeros((1, ANSWERS)),
}


def logits(params: dict) -> jax.Array:
    h = casejax.state_at_blank(params["forward"], params["backward"], params["words"], sides)
    log_f = h @ params["W"] + params["b"]
    return log_f + casejax.cooccurrence_log_prior(table, tags)


def loss(params: dict) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits(params), answers).mean()


gradient, optimizer = jax.jit(jax.grad(loss)), optax.adam(0.03)
state = optimizer.init(params)
print(f"counts alone: {(logits(params).argmax(-1) == answers).mean():.0%}")
for _ in range(30):
    updates, state = optimizer.update(gradient(params), state)
    params = optax.apply_updates(params, updates)
accuracy = (logits(params).argmax(-1) == answers).mean()
print(f"with the language model: {accuracy:.0%}")
assert accuracy > 0.95
