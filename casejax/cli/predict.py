"""`casejax predict`."""

import argparse
import itertools
import sys

import msgspec

from casejax.api import Model, load
from casejax.cli.printing import percent, print_json, print_table
from casejax.errors import InputError
from casejax.inference.answers import Explanation
from casejax.support.progress import log
from casejax.text.blank import split_at_blank


def main(arguments: argparse.Namespace) -> None:
    if (arguments.text is None) == (arguments.input is None):
        raise InputError("give one sentence, in quotes and before --tags, or --input FILE")
    if sum(map(bool, (arguments.input, arguments.explain, arguments.candidates))) > 1:
        raise InputError("--input, --explain and --candidates do not combine")
    tags = tuple(tag.strip() for tags in arguments.tags for tag in tags.split(",") if tag.strip())
    if arguments.input:
        _answer_file(load(arguments.run), tags, arguments)
        return
    split_at_blank(arguments.text)
    model = load(arguments.run)
    answers = model.fill(arguments.text, tags, arguments.top_k, arguments.candidates)
    if answers.unknown_tags:
        log.info("tags that the model does not know: %s", ", ".join(answers.unknown_tags))
    if arguments.explain:
        _print_explanation(model.explain(arguments.text, tags, arguments.top_k), arguments.json)
    elif arguments.json:
        print(answers.to_json())
    else:
        print_table(("answer", "probability"), [(answer, f"{probability:.3f}") for answer, probability in answers])


def _answer_file(model: Model, tags: tuple[str, ...], arguments: argparse.Namespace) -> None:
    from casejax.sources.questions import read_questions

    columns = model.run.description().config.data.columns
    questions = read_questions(arguments.input, columns, need_answers=False)
    if tags:
        questions = (question._replace(tags=question.tags or tags) for question in questions)
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    for question, answers in model.answer_all(questions, arguments.top_k):
        line = {"question": question.text, "tags": question.tags, "answers": answers}
        write(encode({"uid": question.uid, **line} if question.uid else line) + b"\n")


def _print_explanation(explanation: Explanation, as_json: bool) -> None:
    *rankings, shares = explanation
    if as_json:
        print_json(dict(zip(explanation._fields, msgspec.to_builtins([*map(list, rankings), shares]), strict=True)))
        return
    columns = [[f"{probability:.3f} {answer}" for answer, probability in answers] for answers in rankings]
    print_table(
        ("whole model", "language model alone", "counts alone"), itertools.zip_longest(*columns, fillvalue=""), 3
    )
    print()
    rows = [(name, percent(share)) for name, share in shares.items() if abs(share) >= 0.0005]
    print_table((f"why {explanation.model[0].answer}", "share, %"), rows)
