"""The report: one page that holds all that it needs."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from casejax.evaluation.report.charts import MAP_SIZE, Chart, Dot


class Mistake(NamedTuple):
    before: str
    after: str
    """The text on each side of the blank."""
    tags: Sequence[str]
    answer: str
    rank: int
    opinions: Mapping[str, Sequence[Iterable[Any]]]
    """The best answers of the whole model and of each of its parts, with their probabilities."""


class Report(NamedTuple):
    run: str
    system: str
    split: str
    scores: Mapping[str, Any]
    """As `casejax eval --json` prints them."""
    calibration: Sequence[Chart]
    learning: Sequence[Chart]
    dots: Sequence[Dot]
    mistakes: Sequence[Mistake]
    wrong: int
    """How many mistakes there were; `mistakes` may be only the first of them."""


def render(report: Report) -> str:
    """Every value is escaped. Besides, the page's policy lets it fetch nothing and run no script but its own."""
    page = files("casejax.evaluation.report") / "page"
    template, style, script = ((page / f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.from_string(template).render(
        report._asdict(), style=style, script=script, digest=digest, map_size=MAP_SIZE
    )
