"""Memory and speed of training on a corpus of the paper's size: `python -m benchmarks.paper_size FOLDER`.

The corpus is the real one, and a dump that is made from its sentences.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from casejax.cli.process import tune_process

tune_process()

import jax
import numpy as np

from benchmarks.preparation import made_up_posts, real_text, write_csv
from benchmarks.timing import host_rates, untrained
from casejax.config import Settings, merge, read_settings
from casejax.training.feed import feed
from casejax.training.mesh import make_mesh, replicated
from casejax.training.step import init_state, make_steps

CONFIG = Path("configs/stackoverflow.toml")
DISPATCHES = 6


def measure(settings: Settings) -> None:
    """Each stage lays out every chunk of one epoch, and trains on a few dispatches that are spread over them."""
    model, curriculum = untrained(merge(settings, {"model": {"vectors": "none"}}))
    print(f"{curriculum.prepared.size('posts'):,} clozes of posts", flush=True)
    mesh = make_mesh(jax.devices()[:1])
    for stage in curriculum.stages():
        batches, config = curriculum.set_up(stage, model.index, 1)
        state = replicated(jax.tree.map(np.array, init_state(curriculum.params_of(stage, model.params), config)), mesh)
        steps, seconds = make_steps(batches, config, mesh), []
        dispatches = batches.steps_per_epoch // batches.steps_per_dispatch
        for number, (chunk, sentences) in zip(range(dispatches), feed(batches, mesh), strict=False):
            if number % -(-dispatches // DISPATCHES) == 0:
                time.sleep(2)  # the next chunk is laid out only once in hundreds of dispatches
                began = time.perf_counter()
                state, _ = jax.block_until_ready(steps(state, model.tables, chunk, sentences))
                seconds.append(time.perf_counter() - began)
        rate = batches.sizes.mean() * batches.steps_per_dispatch / np.median(seconds[1:])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"  {stage}: {rate:,.0f} clozes a second, peak so far {peak:.2f} GB", flush=True)
        del batches, state, steps, chunk
    for stage in curriculum.stages():
        alone, with_layout = host_rates(model, curriculum, stage)
        print(f"  {stage}, the host alone: {alone:,.0f} clozes a second; with layout, {with_layout:,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data.root of configs/stackoverflow.toml")
    parser.add_argument("--gigabytes", type=float, default=2.2, help="of the dump")
    parser.add_argument("--posts", nargs="+", help="measure these files of posts, in this process")
    arguments = parser.parse_args()
    if arguments.posts:
        measure(read_settings(CONFIG, {"data.root": [str(arguments.data)], "data.posts": arguments.posts}))
        return
    real = list(read_settings(CONFIG)["data"]["posts"])
    with tempfile.TemporaryDirectory() as folder:
        dump, environment = Path(folder, "Posts.csv"), os.environ | {"CASEJAX_CACHE": f"{folder}/cache"}
        write_csv(dump, arguments.gigabytes * 1e9, made_up_posts(*real_text(arguments.data, Path(folder))))
        for posts in real, [*real, dump]:
            prepare = "casejax", "prepare", "--config", CONFIG, "--data.root", arguments.data, "--data.posts", *posts
            subprocess.run([sys.executable, "-m", *prepare], check=True, env=environment, stdout=subprocess.DEVNULL)
            this = "benchmarks.paper_size", arguments.data, "--posts", *posts
            subprocess.run([sys.executable, "-m", *this], check=True, env=environment)


if __name__ == "__main__":
    main()
