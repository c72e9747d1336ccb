"""`casejax eval`."""

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from casejax.api import Model
from casejax.cli.hosts import join_hosts
from casejax.cli.printing import percent, print_json, print_scores, print_table
from casejax.errors import InputError
from casejax.evaluation.evaluate import BESIDE, Evaluation, saved_scores
from casejax.evaluation.metrics import Outcomes
from casejax.evaluation.splits import MEASURED
from casejax.run.folder import RunFolder
from casejax.run.outputs import check_output
from casejax.run.temporary import on_every_host
from casejax.sources.records import Question
from casejax.support.files import user_path
from casejax.support.progress import log
from casejax.systems import NO_CUSTOM
from casejax.training.mesh import all_hosts_or_none, is_leader

_ANSWER_ROWS = {"tags": "  answer is a tag", "tags_as_shortlist": "    among tags alone", "terms": "  other answers"}


def main(arguments: argparse.Namespace) -> None:
    join_hosts(arguments)
    with all_hosts_or_none():
        if is_leader():
            _check_outputs(arguments)
    run = on_every_host(RunFolder(arguments.run))
    with all_hosts_or_none():
        model = Model(run, NO_CUSTOM)
    if not arguments.questions and (saved := saved_scores(run, arguments.split, arguments.typing)):
        if arguments.report or arguments.predictions:
            raise InputError(f"{run.location} holds no held-out text to report on: give --questions FILE")
        if is_leader():
            _print(saved, arguments.json)
        return
    evaluation = model.evaluation(arguments.questions, arguments.split, arguments.typing)
    # The others wait here: if they left, they would allow the first host only seconds to finish its report.
    with all_hosts_or_none():
        if is_leader():
            _write_and_print(model, evaluation, arguments)


def _write_and_print(model: Model, evaluation: Evaluation, arguments: argparse.Namespace) -> None:
    questions, as_posts, found, scores = evaluation
    if scores.get("trained_on"):
        log.warning("the run trained on %d of these %d questions", scores["trained_on"], len(questions))
    if arguments.predictions:
        _write_predictions(arguments.predictions, questions, found, model.answers)
    if arguments.report:
        from casejax.evaluation.report.gather import gather
        from casejax.evaluation.report.render import render

        page = render(gather(model.run, model, questions, as_posts, found, scores))
        arguments.report.parent.mkdir(parents=True, exist_ok=True)
        arguments.report.write_text(page, "utf-8", "replace")
        log.info("the report is in %s", arguments.report)
    _print(scores, arguments.json)


def _print(scores: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(scores)
        return
    rows = scores.get("by_answer", {})
    by_answer = {title: rows[key] for key, title in _ANSWER_ROWS.items() if key in rows}
    beside = {name: scores[key] for name, key in (BESIDE | {"not trained on": "unseen"}).items() if key in scores}
    note = {MEASURED: scores[MEASURED]} if MEASURED in scores else {}
    print_scores({scores["split"]: scores, **by_answer, **beside, **note, "headline": scores["split"]})
    if not note:
        _print_analyses(scores)


def _check_outputs(arguments: argparse.Namespace) -> None:
    owners: dict[Path, str] = {}
    for flag in "questions", "predictions", "report":
        if (path := getattr(arguments, flag)) and (owner := owners.setdefault(user_path(path).resolve(), flag)) != flag:
            raise InputError(f"--{flag} would overwrite the {owner} in {path}")
    for flag in "predictions", "report":
        if path := getattr(arguments, flag):
            check_output(flag, path)


def _print_analyses(scores: Mapping[str, Any]) -> None:
    print()
    rows = [
        (f"{row['threshold']:.3f}", percent(row["coverage"]), percent(row["accuracy"])) for row in scores["coverage"]
    ]
    print_table(("probability at least", "answered", "accuracy"), rows, left=0)
    print()
    shares = "alive", "lost", "recovered"
    stages = [(row["stage"], *(percent(row[share]) for share in shares)) for row in scores["attenuation"]]
    print_table(("the right answer", *shares), stages)
    for key, title in ("tag", "training posts with the tag"), ("answer", "training clozes with the answer"):
        print()
        rows = [(row["seen"], f"{row['questions']:,}", percent(row["accuracy"])) for row in scores["by_frequency"][key]]
        print_table((title, "questions", "accuracy"), rows)


def _write_predictions(path: Path, questions: Sequence[Question], found: Outcomes, names: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for question, rank, answers, probabilities in zip(questions, *(x.tolist() for x in found[:3]), strict=True):
            best = [{"answer": names[a], "probability": p} for a, p in zip(answers, probabilities, strict=True)]
            asked = {"uid": question.uid, "question": question.text, "tags": question.tags, "answer": question.answer}
            line = asked | {"prediction": best[0]["answer"], "rank": rank or None, "answers": best}
            print(json.dumps(line, ensure_ascii=False), file=file)
