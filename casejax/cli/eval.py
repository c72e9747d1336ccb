"""`casejax eval`."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from casejax.cli.printing import percent, print_json, print_scores, print_table
from casejax.errors import InputError
from casejax.evaluation.diagnose import diagnose
from casejax.evaluation.metrics import Outcomes, summarise
from casejax.evaluation.score import is_posts, outcomes, score_splits, unfinished
from casejax.inference.loading import load
from casejax.run.folder import RunFolder
from casejax.sources.questions import read_questions
from casejax.sources.records import Question
from casejax.support.progress import log


def main(arguments: argparse.Namespace) -> None:
    _check_outputs(arguments)
    run = RunFolder(arguments.run)
    description, splits = run.description(), run.questions()
    if arguments.questions:
        name, as_posts = arguments.questions.name, False
        questions = list(read_questions(arguments.questions, description.config.data.columns))
    else:
        name = arguments.split or ("test" if splits["test"] else "test-posts")
        questions, as_posts = splits[name], is_posts(name)
    if not questions:
        raise InputError(
            f"{arguments.questions or f'the {name} split of {run.path}'} has no questions; give --questions FILE"
        )
    questions = unfinished(questions) if arguments.typing else questions

    model = load(run.path)
    found = outcomes(model, questions, as_posts, description.commonest["posts" if as_posts else "questions"])
    scores = summarise(found) | diagnose(model, description, questions, found.ranks, as_posts) | {"split": name}
    beside = {}
    if not (arguments.questions or arguments.split or arguments.typing or as_posts):
        beside = score_splits(model, {"test-posts": splits["test-posts"]}, description.commonest)
    if arguments.predictions:
        _write_predictions(arguments.predictions, questions, found, model.answers)
    if arguments.report:
        from casejax.evaluation.report.gather import gather
        from casejax.evaluation.report.render import render

        page = render(gather(run, model, questions, as_posts, found, scores))
        arguments.report.parent.mkdir(parents=True, exist_ok=True)
        arguments.report.write_text(page, "utf-8", "replace")
        log.info("the report is in %s", arguments.report)
    if arguments.json:
        print_json(scores | ({"held_out_posts": beside["test-posts"]} if beside else {}))
        return
    print_scores({name: scores, **beside})
    _print_analyses(scores)


def _check_outputs(arguments: argparse.Namespace) -> None:
    owners: dict[Path, str] = {}
    for flag in "questions", "predictions", "report":
        if (path := getattr(arguments, flag)) and owners.setdefault(path.resolve(), flag) != flag:
            raise InputError(f"--{flag} would overwrite the {owners[path.resolve()]} in {path}")
    if arguments.report and arguments.report.is_dir():
        raise InputError(f"--report: {arguments.report} is a folder; name a file, such as report.html")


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


def _write_predictions(path: Path, questions: list[Question], found: Outcomes, names: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for question, rank, answers, probabilities in zip(questions, *(x.tolist() for x in found[:3]), strict=True):
            best = [{"answer": names[a], "probability": p} for a, p in zip(answers, probabilities, strict=True)]
            asked = {"uid": question.uid, "question": question.text, "tags": question.tags, "answer": question.answer}
            line = asked | {"prediction": best[0]["answer"], "rank": rank or None, "answers": best}
            print(json.dumps(line, ensure_ascii=False), file=file)
