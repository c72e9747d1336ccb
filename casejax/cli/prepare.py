"""`casejax prepare`."""

import argparse

from casejax.cli.printing import print_json, print_table
from casejax.cli.settings import settings_of
from casejax.training.train import plan

_SHOWN = 20


def main(arguments: argparse.Namespace) -> None:
    prepared = plan(settings_of(arguments))[1]
    manifest = prepared.manifest
    mentions = sorted(zip(prepared.vocabulary.answers, manifest.mentions, strict=True), key=lambda pair: -pair[1])
    commonest = {answer: count for answer, count in mentions[:_SHOWN] if count}
    never = [answer for answer, count in mentions if not count]
    if arguments.json:
        facts = {"folder": str(prepared.folder), **manifest.reading, "made": manifest.made}
        print_json(facts | {"commonest_mentions": commonest, "never_mentioned": never})
        return
    rows = []
    for file, outcomes in manifest.reading["rows"].items():
        reasons = "; ".join(
            f"{outcome}: {count:,}" for outcome, count in outcomes.items() if outcome != "kept" and count
        )
        rows.append((file, reasons, f"{sum(outcomes.values()):,}", f"{outcomes.get('kept', 0):,}"))
    print_table(("file", "skipped", "read", "kept"), rows, left=2)
    print(*manifest.reading["notes"], "", sep="\n")
    print_table(("made", ""), [(name, f"{count:,}") for name, count in manifest.made.items()])
    print()
    print_table(("commonest mentions", ""), [(answer, f"{count:,}") for answer, count in commonest.items()])
    more = " (--json lists them all)" if len(never) > _SHOWN else ""
    print(f"\n{len(never):,} candidates are in no training post{more}: {', '.join(never[:_SHOWN]) or 'none'}")
