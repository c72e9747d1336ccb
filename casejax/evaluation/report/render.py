"""The report: one page that holds all that it needs."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from casejax.evaluation.report.charts import Chart
from casejax.evaluation.report.entity_map import COLUMNS, ROWS, EntityMap
from casejax.evaluation.report.thresholds import ENOUGH_ANSWERS, Threshold

_SCRIPTS = "search_box.js", "errors.js", "map.js"


class Data(NamedTuple):
    """What the run learnt from, and what it is scored on."""

    sources: Sequence[str]
    training_clozes: int
    candidates: int
    split: str
    """A split's name, or that of a file of questions."""
    as_posts: bool
    from_definitions: bool
    """Whether the run's own questions were made from the definitions of tags."""
    end_at_blank: bool


class Mistake(NamedTuple):
    before: str
    after: str
    """The text on each side of the blank."""
    tags: Sequence[str]
    answer: str
    rank: int
    top_answers: Mapping[str, Sequence[Iterable[Any]]]
    """Those of the whole model and of each of its parts, with their probabilities."""


class Report(NamedTuple):
    run: str
    system: str
    data: Data
    scores: Mapping[str, Any]
    """As `casejax eval --json` prints them."""
    thresholds: Mapping[float, Threshold | None]
    """By wanted accuracy."""
    calibration: Sequence[Chart]
    learning: Sequence[Chart]
    map: EntityMap | None
    mistakes: Sequence[Mistake]
    wrong: int
    """How many mistakes there were; `mistakes` may be only the first of them."""


def render(report: Report) -> str:
    """Every value is escaped. Besides, the page's policy lets it fetch nothing and run no script but its own."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    script = "\n".join(map(_read, _SCRIPTS))
    return environment.get_template("report.html").render(
        report._asdict(),
        unit="cloze" if report.data.as_posts else "question",
        enough_answers=ENOUGH_ANSWERS,
        columns=COLUMNS,
        rows=ROWS,
        style=_read("report.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read(name: str) -> str:
    return (files("casejax.evaluation.report") / "page" / name).read_text("utf-8")
