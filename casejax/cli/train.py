"""`casejax train`."""

import argparse
from pathlib import Path

from casejax.cli.hosts import join_hosts
from casejax.cli.printing import print_json, print_scores
from casejax.cli.settings import settings_of
from casejax.config import merge
from casejax.support.progress import log
from casejax.training.folds import cross_validate
from casejax.training.train import train


def main(arguments: argparse.Namespace) -> None:
    settings = settings_of(arguments)
    if arguments.init_from:
        settings = merge(settings, {"train": {"init_from": arguments.init_from}})
    if arguments.refit:
        settings = merge(settings, {"train": {"refit": True}})
    out = arguments.out or Path("runs") / (Path(arguments.config).stem if arguments.config else "run")
    join_hosts(arguments)
    scores = train(settings, out) if arguments.folds is None else cross_validate(settings, out, arguments.folds)
    if scores is None:
        return
    if arguments.json:
        print_json(scores)
    else:
        print_scores(scores)
    log.info("the run is in %s", out)
