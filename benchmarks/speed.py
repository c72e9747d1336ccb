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
from benchmarks.timing import Work, answering, host_rates, rates, some, training, untrained
from casejax.cli.printing import print_table
from casejax.config import Settings, merge, read_settings
from casejax.data.by_sentence import segment_lengths
from casejax.inference.predictor import Predictor
from casejax.model.layers import matmul
from casejax.sources.records import Question
from casejax.training.gradients import bfloat16_matmul
from casejax.training.hardware import has_accelerator, resolve_precision
from casejax.training.stages import FINETUNE, POSTS, Curriculum

WORD_SIZE = 100
SINGLES = 300
PEER_STEPS = 8
PAPER_CLOZES = 17_800_000


def matrix_rate(rounds: int, precision: str) -> float:
    size = 8192 if has_accelerator() else 2048
    x = jax.random.normal(jax.random.key(0), (size, size), precision)
    product = jax.jit(lambda x: (bfloat16_matmul if precision == "bfloat16" else matmul)(x, x))
    return rates({"": lambda: product(x).block_until_ready().size * 2 * size}, rounds)[""]


def operations_per_cloze(curriculum: Curriculum, units: int) -> float:
    """Those of the products that casejax needs in training, forward and backward."""
    prepared = curriculum.prepared
    tokens = segment_lengths(prepared)[:, prepared.sentences("posts")].sum() / prepared.size("posts")
    return 6 * (tokens * (WORD_SIZE + units) * 3 * units + 2 * units * len(prepared.vocabulary.answers))


def difference_from_cpu(model: Predictor, questions: list[Question]) -> float:
    arguments = model.params, model.tables, model.encode([q.text for q in questions], [q.tags for q in questions])
    on_cpu = casejax.predict(*jax.device_put(arguments, jax.devices("cpu")[0]))
    return float(np.abs(np.asarray(casejax.predict(*arguments)) - np.asarray(on_cpu)).max())


def questions_of(curriculum: Curriculum, count: int) -> list[Question]:
    scored = curriculum.prepared.questions
    return list(itertools.islice(itertools.cycle(scored["dev"] or scored["dev-posts"]), count))


def race(settings: Settings, units: int, arguments: argparse.Namespace) -> dict[str, float]:
    """`case-cc` against its peers."""

    def system(**train: object) -> tuple[Predictor, Curriculum]:
        sizes = {"name": "case-cc", "units": units, "word_size": WORD_SIZE, "vectors": "none"}
        return untrained(merge(settings, {"model": sizes, "train": {"batch_size": arguments.batch_size, **train}}))

    model, curriculum = system()
    peer, questions = Peer(curriculum.prepared, WORD_SIZE, units), questions_of(curriculum, arguments.questions)
    singles, precision = some(questions, SINGLES), resolve_precision("auto")
    steps = PEER_STEPS * (4 if has_accelerator() else 1)
    plain, tuned = (list(peer.training_batches(arguments.batch_size, steps, shared)) for shared in (False, True))
    works: dict[str, Work] = {
        "train": training(model, curriculum, POSTS),
        "train exact": training(*system(word_updates="all"), POSTS),
        "train plain": lambda: peer.train_on(plain, False),
        **dict(zip(("bulk", "one"), answering(model, questions, singles), strict=True)),
    }
    # Where bfloat16 is emulated, autocast only slows the peer, and timing it would take most of the run.
    casts = (False, True) if precision == "bfloat16" else (False,)
    for cast in casts:
        works[f"train tuned {cast}"] = functools.partial(peer.train_on, tuned, cast)
        works[f"bulk tuned {cast}"] = lambda cast=cast: len(peer.fill(questions, cast))
        works[f"one tuned {cast}"] = lambda cast=cast: len([peer.fill([question], cast) for question in singles])
    rate = rates(works, arguments.rounds)
    rate |= {f"{work} tuned": max(rate[f"{work} tuned {cast}"] for cast in casts) for work in ("train", "bulk", "one")}

    lines = [
        ("training", "train", "plain peer", "train plain"),
        ("training", "train", "tuned peer", "train tuned"),
        ("the same with Adam on every word", "train exact", "tuned peer", "train tuned"),
        ("bulk prediction", "bulk", "tuned peer", "bulk tuned"),
        ("bulk prediction", "bulk", "the same, in float32", "bulk tuned False"),
        ("one question", "one", "tuned peer", "one tuned"),
    ]
    rows = [
        (work, rival, f"{rate[a]:,.0f}", f"{rate[b]:,.0f}", f"{rate[a] / rate[b]:.2f}") for work, a, rival, b in lines
    ]
    print_table((f"case-cc, {units} units, a second", "against", "ours", "theirs", "ratio"), rows, left=2)
    peak = matrix_rate(arguments.rounds, precision)
    share = rate["train"] * operations_per_cloze(curriculum, units) / peak
    print(f"training uses {share:.1%} of this device's measured {peak / 1e9:,.0f} GFLOP/s in {precision}")
    print(f"an epoch of {PAPER_CLOZES:,} such clozes would take {PAPER_CLOZES / rate['train']:,.1f} s")
    if has_accelerator():
        print(f"log-probabilities are within {difference_from_cpu(model, singles[:64]):.1e} of the CPU's")
    print(flush=True)
    pairs = ("train", "plain"), ("train", "tuned"), ("bulk", "tuned"), ("one", "tuned")
    return {f"{work}_vs_{peer}": round(rate[work] / rate[f"{work} {peer}"], 2) for work, peer in pairs}


def at_defaults(settings: Settings, name: str, arguments: argparse.Namespace) -> None:
    model, curriculum = untrained(merge(settings, {"model": {"name": name, "vectors": "none"}}))
    questions = questions_of(curriculum, arguments.questions)
    works = {stage: training(model, curriculum, stage) for stage in curriculum.stages()}
    answers = answering(model, questions, some(questions, SINGLES))
    rate = rates(works | dict(zip(("bulk prediction", "one question"), answers, strict=True)), arguments.rounds)
    rows = []
    for work, value in rate.items():
        of_host = [f"{each:,.0f}" for each in host_rates(model, curriculum, work)] if work in (POSTS, FINETUNE) else []
        rows.append((work, f"{value:,.0f}", *(of_host or ("", ""))))
    print_table(
        (f"{name} at its defaults, a second", "ours", "the host alone, from a chunk", "with scheduling and layout"),
        rows,
    )
    if has_accelerator():
        print(f"log-probabilities are within {difference_from_cpu(model, questions[:64]):.1e} of the CPU's")
    print(flush=True)


def train_default_model(settings: Settings) -> None:
    scores = casejax.train(settings, verbose=False).run.final_scores()
    accuracy = scores[scores["headline"].replace("test", "dev")]["accuracy"]
    print(f"the default model trained from prepared data in {scores['seconds']} s, to {accuracy:.1%} on dev\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the config's data.root")
    parser.add_argument("--config", type=Path, default=Path("configs/stackoverflow.toml"))
    parser.add_argument("--units", type=int, nargs="+", default=[100, 256], help="the last line is for the first")
    parser.add_argument("--batch-size", type=int, default=8192 if has_accelerator() else 512)
    parser.add_argument("--questions", type=int, default=65_536 if has_accelerator() else 8192, help="in one bulk call")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--skip-gated", action="store_true")
    arguments = parser.parse_args()
    settings = read_settings(arguments.config, {"data.root": [arguments.data]})
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}, batches of {arguments.batch_size}\n")
    ratios = [race(settings, units, arguments) for units in arguments.units]
    at_defaults(settings, "case-cc", arguments)
    if not arguments.skip_gated:
        at_defaults(settings, "case-gated", arguments)
        if has_accelerator():
            train_default_model(settings)
    print(json.dumps(ratios[0]))


if __name__ == "__main__":
    main()
