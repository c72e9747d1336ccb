"""Plots accuracy against questions a second: `python -m benchmarks.tradeoff FOLDER docs/tradeoff.png`.

Accuracies are read from the tables of docs/results.md. Speed does not depend on the weights, so models are untrained.
"""

import argparse
import re
from pathlib import Path

from casejax.cli.process import tune_process

tune_process()

import matplotlib.pyplot as plt

from benchmarks.timing import answering, rates
from casejax.config import read_settings
from casejax.pipeline import assemble, plan
from casejax.systems import SYSTEMS

_ROW = re.compile(r"^\| `([\w-]+)`(?: with (DistilBERT))? \| [\d.]+ \| \**([\d.]+)", re.MULTILINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the data.root of configs/stackoverflow.toml")
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    figure, axes = plt.subplots(figsize=(9, 6), layout="constrained")
    for name, pretrained, accuracy in _ROW.findall(Path("docs/results.md").read_text()):
        if name not in SYSTEMS:
            continue
        flags = {"data.root": [arguments.data], "model.name": [name], "model.vectors": ["none"]}
        flags |= {"model.encoder": ["distilbert/distilbert-base-uncased"]} if pretrained else {}
        model, curriculum = assemble(*plan(read_settings(Path("configs/stackoverflow.toml"), flags)))
        is_slow = pretrained or name.startswith(("ga-", "wd-"))
        questions = curriculum.prepared.questions["dev"][: 256 if is_slow else 2048]
        (rate,) = rates({name: answering(model, questions)[0]}, rounds=1).values()
        label = f"{name} + {pretrained}" if pretrained else name
        print(f"{label}: {accuracy}% at {rate:,.0f} questions a second", flush=True)
        axes.scatter(rate, float(accuracy), color="C3" if name == "case-gated" else "C0")
        axes.annotate(label, (rate, float(accuracy)), (4, 2), textcoords="offset points", fontsize=7)
    axes.set(xscale="log", xlabel="questions a second through fill_many", ylabel="test accuracy, %")
    axes.grid(alpha=0.3)
    figure.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
