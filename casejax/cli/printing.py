"""Tables and JSON on stdout. Users' text is never read as markup."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are aligned left, and the others right."""
    lines = [["".join(filter(str.isprintable, str(cell))) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = [cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(line)]
        print("  ".join(cells).rstrip())


def print_scores(scores: Mapping[str, Any]) -> None:
    header = (
        "",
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
    rows = [
        (
            name,
            f"{score['questions']:,}",
            percent(score["accuracy"]),
            " to ".join(map(percent, score["interval"])),
            percent(score["top5"]),
            f"{score['mrr']:.3f}",
            percent(score["not_head"]["accuracy"]),
            percent(score["baselines"]["commonest"]),
            percent(score["baselines"]["copy_tag"]),
            f"{score['calibration_error']:.3f}",
        )
        for name, score in scores.items()
        if isinstance(score, dict) and "accuracy" in score
    ]
    print_table(header, rows)
