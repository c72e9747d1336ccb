"""casejax beside its PyTorch peers, in turn and in one process: `make bench DATA=FOLDER`."""

import argparse
import functools
import itertools
import json
import os
from pathlib import Path

from casejax.cli.process import tune_process

tune_process()
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np

import casejax
from benchmarks.peers import Peer
from benchmarks.timing import STEPS, Work, answering, rates, some, training, untrained
from casejax.cli.printing import print_table
from casejax.config import Settings, merge, read_settings
from casejax.inference.predictor import Predictor
from casejax.model.layers import matmul
from casejax.sources.records import Question
from casejax.training.gradients import bfloat16_matmul
from casejax.training.hardware import resolve_precision
from casejax.training.stages import FINETUNE, POSTS, Curriculum

WORD_SIZE = 100
SINGLES = 1000
PAPER_CLOZES = 17_800_000


def matrix_rate(rounds: int, precision: str = "auto") -> float:
    size = 2048 if jax.default_backend() == "cpu" else 8192
    precision = resolve_precision(precision)
    x = jax.random.normal(jax.random.key(0), (size, size), precision)
    product = jax.jit(lambda x: (bfloat16_matmul if precision == "bfloat16" else matmul)(x, x))
    return rates({"": lambda: product(x).block_until_ready().size * 2 * size}, rounds)[""]


def operations_per_cloze(curriculum: Curriculum, units: int) -> float:
    """Those of the products that casejax needs in training, forward and backward."""
    prepared = curriculum.prepared
    bounds = prepared.sentence_clozes[: len(prepared.sentences("posts")) + 1]
    tokens = (prepared.clozes.before[bounds[1:] - 1].sum() + prepared.clozes.after[bounds[:-1]].sum()) / bounds[-1]
    return 6 * (tokens * (WORD_SIZE + units) * 3 * units + 2 * units * len(prepared.vocabulary.answers))


def difference_from_cpu(model: Predictor, questions: list[Question]) -> float:
    arguments = model.params, model.tables, model.encode([q.text for q in questions], [q.tags for q in questions])
    on_cpu = casejax.predict(*jax.device_put(arguments, jax.devices("cpu")[0]))
    return float(np.abs(np.asarray(casejax.predict(*arguments)) - np.asarray(on_cpu)).max())


def measure(settings: Settings, units: int, arguments: argparse.Namespace) -> dict[str, float]:
    def system(name: str, **train: object) -> tuple[Predictor, Curriculum]:
        sizes = {"name": name, "units": units, "word_size": WORD_SIZE, "vectors": "none"}
        return untrained(merge(settings, {"model": sizes, "train": {"batch_size": arguments.batch_size, **train}}))

    model, curriculum = system("case-cc")
    prepared, peer = curriculum.prepared, Peer(curriculum.prepared, WORD_SIZE, units)
    scored = prepared.questions["dev"] or prepared.questions["dev-posts"]
    questions = list(itertools.islice(itertools.cycle(scored), arguments.questions))
    singles = some(questions, SINGLES)
    plain, tuned = (list(peer.training_batches(arguments.batch_size, STEPS // 4, shared)) for shared in (False, True))
    works: dict[str, Work] = {
        "train": training(model, curriculum, POSTS),
        "train exact": training(*system("case-cc", word_updates="all"), POSTS),
        "train plain": lambda: peer.train_on(plain, False),
        **dict(zip(("bulk", "one"), answering(model, questions, singles), strict=True)),
    }
    for cast in False, True:
        works[f"train tuned {cast}"] = functools.partial(peer.train_on, tuned, cast)
        works[f"bulk tuned {cast}"] = lambda cast=cast: len(peer.fill(questions, cast))
        works[f"one tuned {cast}"] = lambda cast=cast: len([peer.fill([question], cast) for question in singles])
    if not arguments.skip_gated:
        gated, course = system("case-gated")
        works |= {f"gated {stage}": training(gated, course, stage) for stage in course.stages()}
        works |= dict(zip(("gated bulk", "gated one"), answering(gated, questions, singles), strict=True))
        works["mix"] = training(model, curriculum, FINETUNE)
    rate = rates(works, arguments.rounds)
    rate |= {
        f"{work} tuned": max(rate[f"{work} tuned {cast}"] for cast in (False, True))
        for work in ("train", "bulk", "one")
    }

    lines = [
        ("training case-cc", "train", "plain peer", "train plain"),
        ("training case-cc", "train", "tuned peer", "train tuned"),
        ("the same with Adam on every word", "train exact", "tuned peer", "train tuned"),
        ("bulk prediction, case-cc", "bulk", "tuned peer", "bulk tuned"),
        ("bulk prediction, case-cc", "bulk", "the same, in float32", "bulk tuned False"),
        ("one question, case-cc", "one", "tuned peer", "one tuned"),
    ]
    if not arguments.skip_gated:
        clozes = {stage: course.set_up(stage, gated.index, 1)[0].sizes.sum() for stage in course.stages()}
        rate["gated"] = sum(clozes.values()) / sum(count / rate[f"gated {stage}"] for stage, count in clozes.items())
        lines += [
            ("training case-gated, both stages", "gated", "case-cc", "train"),
            ("its fine-tuning stage alone", f"gated {FINETUNE}", "case-cc's", "mix"),
            ("bulk prediction, case-gated", "gated bulk", "case-cc", "bulk"),
            ("one question, case-gated", "gated one", "case-cc", "one"),
        ]
    rows = [
        (work, rival, f"{rate[a]:,.0f}", f"{rate[b]:,.0f}", f"{rate[a] / rate[b]:.2f}") for work, a, rival, b in lines
    ]
    print_table((f"{units} units, a second", "against", "ours", "theirs", "ratio"), rows, left=2)
    peak = matrix_rate(arguments.rounds)
    share = rate["train"] * operations_per_cloze(curriculum, units) / peak
    print(f"training uses {share:.1%} of this device's measured {peak / 1e9:,.0f} GFLOP/s")
    print(f"in float32, which prediction uses, that rate is {matrix_rate(arguments.rounds, 'float32') / 1e9:,.0f}")
    print(f"an epoch of {PAPER_CLOZES:,} such clozes would take {PAPER_CLOZES / rate['train']:,.1f} s")
    if jax.default_backend() != "cpu":
        models = [model] if arguments.skip_gated else [model, gated]
        print(
            f"log-probabilities are within {max(difference_from_cpu(m, scored[:64]) for m in models):.1e} of the CPU's"
        )
    print(flush=True)
    pairs = ("train", "plain"), ("train", "tuned"), ("bulk", "tuned"), ("one", "tuned")
    return {f"{work}_vs_{peer}": round(rate[work] / rate[f"{work} {peer}"], 2) for work, peer in pairs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the config's data.root")
    parser.add_argument("--config", type=Path, default=Path("configs/stackoverflow.toml"))
    parser.add_argument("--units", type=int, nargs="+", default=[100, 256], help="the last line is for the first")
    parser.add_argument("--batch-size", type=int, default=512)
    parser.add_argument("--questions", type=int, default=20_000, help="in one bulk call")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--skip-gated", action="store_true")
    arguments = parser.parse_args()
    settings = read_settings(arguments.config, {"data.root": [arguments.data]})
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}, batches of {arguments.batch_size}\n")
    ratios = [measure(settings, units, arguments) for units in arguments.units]
    print(json.dumps(ratios[0]))


if __name__ == "__main__":
    main()
