"""`casejax share`."""

import argparse

from casejax.api import load
from casejax.cli.printing import print_json
from casejax.run.folder import RunFolder
from casejax.support.progress import log


def main(arguments: argparse.Namespace) -> None:
    load(arguments.run).save(arguments.out, sentences=False)
    if arguments.json:
        print_json(RunFolder(arguments.out).final_scores())
    log.info("%s has none of the corpus's sentences. It does have its words, tags and counts", arguments.out)
