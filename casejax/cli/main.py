"""The command line. A command's module is imported only when it runs, so `--help` needs no JAX."""

import argparse
import errno
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import casejax
from casejax.errors import InputError, Interrupted, TrainingError
from casejax.support.files import user_path
from casejax.support.progress import showing_progress

_SCORED_SPLITS = "dev", "test", "dev-posts", "test-posts"
"""As in `evaluation.splits`, which would import NumPy for `--help`."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="casejax", description="Fill the blank in a sentence with an entity.")
    parser.add_argument("--version", action="version", version=casejax.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, configured: bool = False) -> argparse.ArgumentParser:
        overrides = "Any key of the config can follow as a flag: --model.name case-cc --data.posts a.csv b.csv"
        epilog = overrides if configured else None
        added = commands.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)
        if configured:
            added.add_argument("--config", metavar="FILE", help="a TOML file")
        else:
            added.add_argument("run", metavar="RUN", help="a run folder, or its URL")
        added.add_argument("--json", action="store_true", help="print JSON")
        return added

    train = command("train", "Prepare, count, train, fine-tune and score. The same command resumes.", configured=True)
    train.add_argument("--out", metavar="RUN", help="the run folder or URL (default: runs/ and the config's name)")
    train.add_argument("--init-from", metavar="RUN", help="start from an older run's weights")
    train.add_argument("--folds", type=int, metavar="K", help="cross-validate by tag, in K runs")
    train.add_argument("--refit", action="store_true", help="after scoring, train again with the held-out text too")
    _add_host_flags(train)

    update = command("update", "Make a new run that has also learnt from new posts. It needs no old data.")
    update.add_argument("--posts", nargs="+", action="extend", required=True, metavar="FILE", help="tables of posts")
    update.add_argument("--out", required=True, metavar="NEW", help="a new folder or URL")
    update.add_argument("--candidates", metavar="FILE", help="the answers to add, in place of the new tags and terms")
    update.add_argument(
        "--columns", nargs="+", action="extend", metavar="OURS=THEIRS", help="as data.columns, beside the run's own"
    )

    share = command("share", "Copy a run with none of its corpus's sentences: no sources and no held-out text.")
    share.add_argument("--out", required=True, metavar="NEW", help="a new folder or URL")

    command("prepare", "Prepare the data, and show what was read, kept and skipped.", configured=True)

    evaluate = command("eval", "Score a run.")
    source = evaluate.add_mutually_exclusive_group()
    source.add_argument("--questions", metavar="FILE", help="a table of questions and answers")
    source.add_argument(
        "--split", choices=_SCORED_SPLITS, help="one of the run's own (default: test, or test-posts if test is small)"
    )
    evaluate.add_argument("--typing", action="store_true", help="remove the words after each blank")
    evaluate.add_argument(
        "--predictions", type=user_path, metavar="FILE", help="write each question's answers as JSON Lines"
    )
    evaluate.add_argument("--report", type=user_path, metavar="FILE.html", help="write a page of charts and errors")
    _add_host_flags(evaluate)

    predict = command("predict", "Answer one question, a file of them, or with neither, each one that you type.")
    predict.add_argument("text", nargs="?", help="a sentence with one blank or more, written ___")
    predict.add_argument("--input", metavar="FILE", help="a table of questions, or - for stdin; prints JSON Lines")
    predict.add_argument("--tags", nargs="+", action="extend", default=[], metavar="TAG", help="the first is the head")
    predict.add_argument("--top-k", type=int, default=5, metavar="K", help="how many answers (default: 5)")
    predict.add_argument("--candidates", nargs="+", action="extend", metavar="ANSWER", help="rank only these")
    predict.add_argument("--sources", type=int, metavar="N", help="show N sentences that support the best answer")
    predict.add_argument("--explain", action="store_true", help="show what each part of the model says")

    compare = command("compare", "Rank runs, or train and rank systems, with significance tests.", configured=True)
    compare.add_argument("runs", nargs="*", metavar="RUN", help="run folders, instead of a config")
    compare.add_argument(
        "--systems", nargs="+", action="extend", metavar="NAME", help="or all; NAME-no-ft skips fine-tuning"
    )
    compare.add_argument("--out", metavar="FOLDER", help="holds a run for each system (default: runs/CONFIG-systems)")
    compare.add_argument("--seeds", type=int, metavar="N", help="train each system N times, for a mean and deviation")
    compare.add_argument("--questions", metavar="FILE", help="score all runs on this table instead")
    compare.add_argument("--markdown", action="store_true", help="print Markdown")

    neighbors = command("neighbors", "List the answers whose output embeddings are nearest to an entity's.")
    neighbors.add_argument("text", nargs="?", metavar="ENTITY", help="one of the run's answers")
    neighbors.add_argument("--top-k", type=int, default=10, metavar="K", help="how many (default: 10)")
    neighbors.add_argument(
        "--types", metavar="FILE", help="a table of entity and type: score nearest neighbours by type"
    )
    return parser


def _add_host_flags(command: argparse.ArgumentParser) -> None:
    hosts = command.add_argument_group("several hosts")
    hosts.add_argument("--distributed", action="store_true", help="let JAX find the hosts, as on TPU slices and Slurm")
    hosts.add_argument(
        "--coordinator", metavar="HOST:PORT", help="or name the first host; it listens on this address only"
    )
    hosts.add_argument("--processes", type=int, metavar="N", help="with --coordinator: how many there are")
    hosts.add_argument("--process-id", type=int, metavar="I", help="with --coordinator: which this is, from 0")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    """Flags with a dot are the config's, and each takes the words up to the next flag. A repeat adds words."""
    plain: list[str] = []
    overrides: dict[str, list[str]] = {}
    values = plain
    for word in words:
        name, equals, value = word[2:].partition("=")
        if word.startswith("--") and "." in name and " " not in name:
            values = overrides.setdefault(name.replace("-", "_"), [])
            if equals:
                values.append(value)
        else:
            values = plain if word.startswith("--") else values
            values.append(word)
    arguments, rest = _parser().parse_known_args(plain)
    # argparse gives up on an optional positional once a flag comes before it.
    if rest and getattr(arguments, "text", "") is None and not rest[0].startswith("--"):
        arguments.text = rest.pop(0)
    if strays := rest + [f"--{name}" for name in overrides if "config" not in arguments]:
        raise InputError(f"unrecognised arguments: {' '.join(strays)} (see `casejax {arguments.command} --help`)")
    arguments.overrides = overrides
    return arguments


def run(words: Sequence[str]) -> int:
    """Runs a command and returns its exit status."""
    try:
        if sys.stdout is None:
            raise InputError("standard output is closed: to discard the results, send them to /dev/null")
        arguments = _parse(words)
        importlib.import_module(f"casejax.cli.{arguments.command}").main(arguments)
        sys.stdout.flush()
    except InputError as error:
        return _fail(error, 2)
    except (Interrupted, KeyboardInterrupt) as error:
        return _fail(str(error) or "stopped", 130)
    except TrainingError as error:
        return _fail(error, 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return _fail(f"the disk is full ({error}). What was saved is intact: make room, then run this again", 1)
        return _fail(error, 2)
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)):
            raise
        return _fail("out of memory. What was saved is intact; lower train.batch_size or the sizes in [model]", 1)
    return 0


def _fail(message: object, status: int) -> int:
    print(f"casejax: {message}", file=sys.stderr)
    return status


def main() -> NoReturn:
    from casejax.cli.process import tune_process

    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, as results hold users' text
    _quieten_orbax()
    with showing_progress():
        status = run(sys.argv[1:])
    if sys.argv[1:2] == ["predict"] and not status:
        os._exit(0)  # all is flushed, and unloading JAX takes longer than answering did
    sys.exit(status)


def _quieten_orbax() -> None:
    """A failed save is reported in one message. orbax would add a traceback, and one for each write still in flight."""

    def unless_late_write(event: Any) -> None:
        if str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    for logger in "absl", "asyncio":
        logging.getLogger(logger).addFilter(lambda record: False)
    sys.unraisablehook = unless_late_write
