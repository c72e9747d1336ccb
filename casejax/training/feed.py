"""What the host does while the devices train: it sends them chunks, and the sentence numbers of each dispatch."""

import itertools
from collections.abc import Iterator

import jax
from jax.sharding import Mesh, NamedSharding

from casejax.support import parallel
from casejax.training.batches import Batches, Chunk
from casejax.training.mesh import AXIS, replicated


def feed(batches: Batches, mesh: Mesh, first_step: int = 0) -> Iterator[tuple[Chunk, jax.Array]]:
    """Each dispatch's chunk and sentences, on the devices. The next chunk is laid out while this one is in use."""
    dispatches = range(first_step, batches.steps, batches.steps_per_dispatch)
    visits = [(number, list(firsts)) for number, firsts in itertools.groupby(dispatches, batches.chunk_of)]
    by_device = NamedSharding(mesh, jax.P(None, AXIS))
    with parallel.threads(1, ahead=1) as map_ahead:
        laid_out = map_ahead(batches.lay_out, (number for number, _ in visits))
        for _, first_steps in visits:
            chunk = replicated(next(laid_out), mesh)
            for step in first_steps:
                sentences = batches.sentences[step : step + batches.steps_per_dispatch]
                yield chunk, jax.make_array_from_callback(sentences.shape, by_device, sentences.__getitem__)
