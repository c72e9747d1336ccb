"""Tables and JSON on stdout. Users' text is never read as markup."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from casejax.evaluation.splits import MEASURED

_SCORE_COLUMNS = (
    "questions",
    "accuracy",
    "95% interval",
    "top 5",
    "MRR",
    "not head",
    "commonest",
    "copy tag",
    "calibration",
)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are aligned left, and the others right. No cell is wrapped or cut."""
    table = Table(box=None, pad_edge=False)
    for place, title in enumerate(header):
        table.add_column(_text(title), justify="left" if place < left else "right", no_wrap=True)
    for row in rows:
        table.add_row(*map(_text, row))
    console = Console(width=10**6)
    with console.capture() as captured:
        console.print(table)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n")


def _text(cell: object) -> Text:
    return Text("".join(filter(str.isprintable, str(cell))))


def print_scores(scores: Mapping[str, Any]) -> None:
    """A row for each value that is a split's scores. The one that "headline" names comes first."""
    splits = [name for name, score in scores.items() if isinstance(score, dict) and "accuracy" in score]
    if not splits:
        print("There is nothing to score: no questions were given, and no held-out sentence is new to the model.")
        return
    splits.sort(key=lambda name: name != scores.get("headline"))
    print_table(("", *_SCORE_COLUMNS), [(name, *_score_cells(scores[name])) for name in splits])
    if MEASURED in scores:
        print(f"\nThese scores are from {scores[MEASURED]}.")
    if scores.get("headline") == "test-posts" and "test" in scores:
        questions = scores["test"]["questions"]
        print(f"\nGo by test-posts, the held-out posts: {questions} test questions are too few to tell systems apart.")


def _score_cells(score: Mapping[str, Any]) -> list[str]:
    return [
        f"{score['questions']:,}",
        percent(score["accuracy"]),
        " to ".join(map(percent, score["interval"])),
        percent(score["top5"]),
        f"{score['mrr']:.3f}",
        percent(score["not_head"]["accuracy"]),
        percent(score["baselines"]["commonest"]),
        percent(score["baselines"]["copy_tag"]),
        f"{score['calibration_error']:.3f}",
    ]
