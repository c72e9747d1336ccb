"""`casejax compare`."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from casejax.cli.printing import percent, print_json, print_table
from casejax.cli.settings import settings_of
from casejax.config import to_config
from casejax.errors import InputError
from casejax.evaluation.compare import compare
from casejax.evaluation.significance import LEVEL
from casejax.evaluation.splits import Splits
from casejax.run.folder import RunFolder
from casejax.sources.questions import read_questions
from casejax.support.fetching import input_file
from casejax.training.lineup import train_systems

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.")


def main(arguments: argparse.Namespace) -> None:
    if arguments.json and arguments.markdown:
        raise InputError("give --json or --markdown, not both")
    table = _of_runs(arguments) if arguments.runs else _of_systems(arguments)
    if arguments.json:
        print_json(table)
        return
    header, *rows = _cells(table)
    if arguments.markdown:
        header, *rows = ([_as_text(cell) for cell in row] for row in (header, *rows))
        for row in header, [":--", *["--:"] * (len(header) - 1)], *rows:
            print(f"| {' | '.join(row)} |")
    else:
        print_table(header, rows)
    sizes = ", ".join(f"{split} {size:,}" for split, size in table["questions"].items())
    note = f"Accuracy in %. Questions: {sizes}. p is McNemar's exact test against the next best, and p by group is a"
    note += f" sign test over head tags or threads. *: both are under {LEVEL}."
    if any(len(system["runs"]) > 1 for system in table["systems"]):
        note += " ±: the standard deviation over seeds; the tests are of the first seed."
    print(f"\n{_as_text(note) if arguments.markdown else note}")


def _of_runs(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.config or arguments.overrides or arguments.systems or arguments.out or arguments.seeds is not None:
        raise InputError("run folders are compared as they are: give either them, or a config with --systems")
    runs = [RunFolder(path) for path in dict.fromkeys(arguments.runs)]
    descriptions = [run.description() for run in runs]
    names = [run.name for run in runs]
    if len(set(names)) < len(names):
        names = list(dict.fromkeys(arguments.runs))
    splits = _given_questions(arguments.questions, descriptions[0].config.data.columns)
    return compare({name: [run] for name, run in zip(names, runs, strict=True)}, splits)


def _of_systems(arguments: argparse.Namespace) -> dict[str, Any]:
    if not arguments.systems:
        raise InputError("give run folders, or --config FILE with --systems NAME ... (or --systems all)")
    if "model.name" in arguments.overrides:
        raise InputError("--model.name has no effect here: name the systems with --systems")
    if arguments.seeds is not None and arguments.seeds < 1:
        raise InputError(f"--seeds is {arguments.seeds}: it must be 1 or more")
    settings = settings_of(arguments)
    # The file is read first, so that a mistake in it costs no training.
    splits = _given_questions(arguments.questions, to_config(settings).data.columns)
    out = arguments.out or f"runs/{Path(arguments.config).stem if arguments.config else 'run'}-systems"
    return compare(train_systems(settings, arguments.systems, RunFolder(out).location, arguments.seeds or 1), splits)


def _given_questions(location: str | None, columns: Mapping[str, str]) -> Splits | None:
    if location is None:
        return None
    path = input_file(location)
    if not (questions := list(read_questions(path, columns))):
        raise InputError(f"{location} has no questions")
    return {path.name: questions}


def _cells(table: Mapping[str, Any]) -> list[list[str]]:
    columns = "95% interval", "next best", "p", "p by group"
    rows = [["system", *(cell for split in table["questions"] for cell in (split, *columns))]]
    for system in table["systems"]:
        rows.append([system["name"], *(cell for score in system["scores"].values() for cell in _score_cells(score))])
    return rows


def _score_cells(score: Mapping[str, Any]) -> list[str]:
    accuracy, interval = percent(score["accuracy"]), " to ".join(map(percent, score["interval"]))
    if score["deviation"] is not None:
        accuracy += f" ± {percent(score['deviation'])}"
    if not (test := score["next_best"]):
        return [accuracy, interval, "-", "-", "-"]
    p_values = ["<0.001" if test[key] < 0.001 else f"{test[key]:.3f}" for key in ("p", "p_by_group")]
    return [f"*{accuracy}" if test["significant"] else accuracy, interval, test["system"], *p_values]


def _as_text(cell: str) -> str:
    """A cell that Markdown shows as it is written."""
    return _MARKUP.sub(r"\\\g<0>", "".join(filter(str.isprintable, cell)))
