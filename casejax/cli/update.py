"""`casejax update`."""

import argparse

from casejax.api import load
from casejax.cli.printing import print_json, print_scores
from casejax.config import read_settings
from casejax.run.folder import RunFolder
from casejax.run.outputs import check_new_run
from casejax.support.progress import log
from casejax.updating.update import update


def main(arguments: argparse.Namespace) -> None:
    target = RunFolder(arguments.out)
    check_new_run("update", target)
    data = read_settings(None, {"data.columns": arguments.columns})["data"] if arguments.columns else {}
    model = load(arguments.run)
    update(model, model.run, data | {"posts": arguments.posts, "candidates": arguments.candidates}, target)
    if arguments.json:
        print_json(target.final_scores())
    else:
        print_scores(target.final_scores())
    log.info("the new run is in %s", target.location)
