"""Fine-tune a model with your own optax loop, then save it: `python examples/own_loop.py`."""

import tempfile
from pathlib import Path

import jax
import numpy as np
import optax

import casejax

data = {"posts": Path(__file__).parent / "tickets.csv", "terms": 0}  # the answers are the tags alone
model = casejax.train({"data": data, "model": {"name": "case-cc"}})

# No ticket says what is on the logo.
texts, tags = ["Our logo shows a ___.", "The logo is a ___."], ["billing", "checkout"]
batch = model.encode(texts, tags)
answers = np.array([model.answers.index("python"), model.answers.index("ruby")])
optimizer = optax.adam(1e-3)


@jax.jit
def step(params: casejax.Params, state: optax.OptState, tables: casejax.Tables, batch: casejax.Batch) -> tuple:
    def loss(params: casejax.Params) -> jax.Array:
        return -casejax.predict(params, tables, batch)[np.arange(len(batch)), answers].mean()

    updates, state = optimizer.update(jax.grad(loss)(params), state)
    return optax.apply_updates(params, updates), state


params, state = model.params, optimizer.init(model.params)
for _ in range(10):
    params, state = step(params, state, model.tables, batch)

with tempfile.TemporaryDirectory() as folder:
    model.with_params(params).save(Path(folder) / "run")  # a whole run, for `casejax eval` and `predict` too
    tuned = casejax.load(Path(folder) / "run")
    print("before:", model.fill(texts[0], tags[0])[0])
    print("after: ", tuned.fill(texts[0], tags[0])[0])
    assert tuned.fill(texts[0], tags[0])[0].answer == "python"
