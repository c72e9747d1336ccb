"""Plots test accuracy against questions a second: `python -m benchmarks.tradeoff PICTURE RUN [RUN ...]`."""

import argparse
import itertools
from pathlib import Path

from casejax.cli.process import tune_process

tune_process()

import matplotlib.pyplot as plt
from adjustText import adjust_text

import casejax
from benchmarks.timing import answering, rates
from casejax.run.folder import RunFolder
from casejax.training.lineup import release_memory

QUESTIONS, PRETRAINED_QUESTIONS = 4096, 512


def measure(run: RunFolder) -> tuple[float, float]:
    """The rate of `fill_many` on the run's dev questions, and its accuracy on test in percent."""
    model = casejax.load(run.path)
    count = PRETRAINED_QUESTIONS if "pretrained" in model.collators else QUESTIONS
    questions = list(itertools.islice(itertools.cycle(run.questions()["dev"]), count))
    (rate,) = rates({"": answering(model, questions, [])[0]}, rounds=1).values()
    return rate, 100 * run.final_scores()["test"]["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("runs", nargs="+", type=RunFolder, help="on the same questions; each is labelled by its folder")
    arguments = parser.parse_args()
    points = {}
    for run in arguments.runs:
        rate, accuracy = points[run.path.name] = measure(run)
        print(f"{run.path.name:24}{accuracy:6.1f}%{rate:10,.0f} a second", flush=True)
        release_memory()

    figure, axes = plt.subplots(figsize=(9, 6), layout="constrained")
    axes.scatter(*zip(*points.values(), strict=True), s=18)
    axes.set(xscale="log", xlabel="questions a second through fill_many", ylabel="test accuracy, %", ylim=(0, None))
    axes.grid(alpha=0.3)
    figure.canvas.draw()
    labels = [axes.text(*point, name, fontsize=8) for name, point in points.items()]
    adjust_text(labels, ax=axes, expand=(1.2, 1.5), arrowprops={"arrowstyle": "-", "color": "gray", "lw": 0.5})
    figure.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
