"""`casejax train`."""

import argparse
from pathlib import Path

from casejax.cli.printing import print_json, print_scores
from casejax.cli.settings import settings_of
from casejax.config import merge
from casejax.errors import InputError
from casejax.support.progress import log


def main(arguments: argparse.Namespace) -> None:
    settings = settings_of(arguments)
    if arguments.init_from:
        settings = merge(settings, {"train": {"init_from": arguments.init_from}})
    out = arguments.out or Path("runs") / (arguments.config.stem if arguments.config else "run")
    _join_hosts(arguments)
    from casejax.training.train import cross_validate, train

    scores = train(settings, out) if arguments.folds is None else cross_validate(settings, out, arguments.folds)
    if scores is not None:
        (print_json if arguments.json else print_scores)(scores)
        log.info("the run is in %s", out)


def _join_hosts(arguments: argparse.Namespace) -> None:
    import jax

    named = arguments.coordinator, arguments.processes, arguments.process_id
    if any(value is not None for value in named):
        if None in named or not 0 <= arguments.process_id < arguments.processes:
            raise InputError("give --coordinator, --processes and --process-id together, with the id below the number")
        jax.distributed.initialize(*named, coordinator_bind_address=named[0], cluster_detection_method="deactivate")
    elif arguments.distributed:
        jax.distributed.initialize()
