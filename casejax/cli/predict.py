"""`casejax predict`."""

import argparse
import itertools
import sys

import msgspec

from casejax.answerer import Answerer, Answers
from casejax.cli.printing import percent, print_json, print_table
from casejax.cloze_model import Explanation, Model
from casejax.errors import InputError
from casejax.loading import load
from casejax.progress import log
from casejax.run.folder import RunFolder
from casejax.text.blank import split_at_blank


def main(arguments: argparse.Namespace) -> None:
    if (arguments.text is None) == (arguments.input is None):
        raise InputError("give one sentence, in quotes and before --tags, or --input FILE")
    if sum(map(bool, (arguments.input, arguments.explain, arguments.candidates))) > 1:
        raise InputError("--input, --explain and --candidates do not combine")
    if arguments.input:
        _answer_file(load(arguments.run), arguments)
        return
    split_at_blank(arguments.text)
    model, tags = load(arguments.run), [tag for tags in arguments.tags for tag in tags.split(",") if tag.strip()]
    answers = model.fill(arguments.text, tags, arguments.top_k, arguments.candidates)
    if answers.unknown_tags:
        log.info("tags that the model does not know: %s", ", ".join(answers.unknown_tags))
    if arguments.explain:
        if not isinstance(model, Model):
            raise InputError(
                f"--explain needs a language model or counts to tell apart, and {arguments.run} has neither"
            )
        _print_explanation(model.explain(arguments.text, tags, arguments.top_k), arguments.json)
    elif arguments.json:
        print_json(_plain(answers))
    else:
        print_table(("answer", "probability"), [(answer, f"{probability:.3f}") for answer, probability in answers])


def _plain(answers: Answers) -> list[dict]:
    return [{"answer": answer, "probability": probability} for answer, probability in answers]


def _answer_file(model: Answerer, arguments: argparse.Namespace) -> None:
    from casejax.sources.questions import read_questions

    columns = RunFolder(arguments.run).description().config.data.columns
    questions = read_questions(arguments.input, columns, need_answers=False)
    if tags := tuple(arguments.tags):
        questions = (question._replace(tags=question.tags or tags) for question in questions)
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    for question, answers in model.answer_all(questions, arguments.top_k):
        line = {"question": question.text, "tags": question.tags, "answers": answers}
        write(encode({"uid": question.uid, **line} if question.uid else line) + b"\n")


def _print_explanation(explanation: Explanation, as_json: bool) -> None:
    *rankings, shares = explanation
    if as_json:
        print_json(dict(zip(explanation._fields, [*map(_plain, rankings), shares], strict=True)))
        return
    columns = [[f"{probability:.3f} {answer}" for answer, probability in answers] for answers in rankings]
    print_table(
        ("whole model", "language model alone", "counts alone"), itertools.zip_longest(*columns, fillvalue=""), 3
    )
    print()
    rows = [(name, percent(share)) for name, share in shares.items() if abs(share) >= 0.0005]
    print_table((f"why {explanation.model[0].answer}", "share, %"), rows)
