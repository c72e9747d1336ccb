"""`casejax eval`."""

import argparse
import json
from pathlib import Path

from casejax.analysis.scores import Outcomes, summarise
from casejax.cli.printing import percent, print_json, print_scores, print_table
from casejax.errors import InputError
from casejax.evaluation import is_posts, outcomes, score_splits, unfinished
from casejax.loading import load
from casejax.run.folder import RunFolder
from casejax.sources.questions import read_questions
from casejax.sources.records import Question


def main(arguments: argparse.Namespace) -> None:
    run = RunFolder(arguments.run)
    description, splits = run.description(), run.questions()
    if arguments.questions:
        name, as_posts = arguments.questions.name, False
        questions = list(read_questions(arguments.questions, description.config.data.columns))
        if arguments.predictions and arguments.predictions.resolve() == arguments.questions.resolve():
            raise InputError(f"--predictions would overwrite the questions in {arguments.questions}")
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
    scores, beside = summarise(found), {}
    if not (arguments.questions or arguments.split or arguments.typing or as_posts):
        beside = score_splits(model, {"test-posts": splits["test-posts"]}, description.commonest)
    if arguments.predictions:
        _write_predictions(arguments.predictions, questions, found, model.answers)
    if arguments.json:
        print_json(scores | {"split": name} | {"held_out_posts": score for score in beside.values()})
        return
    print_scores({name: scores, **beside})
    print()
    rows = [
        (f"{row['threshold']:.3f}", percent(row["coverage"]), percent(row["accuracy"])) for row in scores["coverage"]
    ]
    print_table(("probability at least", "answered", "accuracy"), rows, left=0)


def _write_predictions(path: Path, questions: list[Question], found: Outcomes, names: list[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for question, rank, answers, probabilities in zip(questions, *(x.tolist() for x in found[:3]), strict=True):
            best = [{"answer": names[a], "probability": p} for a, p in zip(answers, probabilities, strict=True)]
            asked = {"uid": question.uid, "question": question.text, "tags": question.tags, "answer": question.answer}
            line = asked | {"prediction": best[0]["answer"], "rank": rank or None, "answers": best}
            print(json.dumps(line, ensure_ascii=False), file=file)
