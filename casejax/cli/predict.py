"""`casejax predict`."""

import argparse
import itertools
import sys

import msgspec

from casejax.api import Model, load
from casejax.cli.printing import percent, print_json, print_table
from casejax.data.clozes import check_tags
from casejax.errors import InputError
from casejax.inference.answers import Explanation
from casejax.inference.predictor import check_top_k
from casejax.sources.records import Question
from casejax.support.fetching import input_file
from casejax.support.progress import log
from casejax.text.blank import split_at_blank


def main(arguments: argparse.Namespace) -> None:
    if (arguments.text is None) == (not arguments.input):
        raise InputError("give one sentence, in quotes and before --tags, or --input FILE")
    if sum(map(bool, (arguments.input, arguments.explain, arguments.candidates))) > 1:
        raise InputError("--input, --explain and --candidates do not combine")
    tags = tuple(tag.strip() for tags in arguments.tags for tag in tags.split(",") if tag.strip())
    check_tags(tags)
    check_top_k(arguments.top_k)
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
    """Prints one line for each row. A bad row does not stop the others, but makes the command fail at the end."""
    from casejax.sources.questions import read_question_rows

    rows = read_question_rows(input_file(arguments.input), model.run.description().config.data.columns)
    to_answer, to_print = itertools.tee((line, _checked(row, tags)) for line, row in rows)
    answered = model.answer_all((row for _, row in to_answer if isinstance(row, Question)), arguments.top_k)
    encode, write, bad_lines = msgspec.json.Encoder().encode, sys.stdout.buffer.write, []
    for line, row in to_print:
        if isinstance(row, Question):
            uid = {"uid": row.uid} if row.uid else {}
            write(encode({"line": line, **uid, "question": row.text, "tags": row.tags, "answers": next(answered)[1]}))
        else:
            write(encode({"line": line, "error": str(row)}))
            bad_lines.append(line)
        write(b"\n")
    if bad_lines:
        sys.stdout.flush()
        raise InputError(f"{arguments.input}: {len(bad_lines):,} rows have an error, the first on line {bad_lines[0]}")


def _checked(row: Question | InputError, default_tags: tuple[str, ...]) -> Question | InputError:
    if isinstance(row, InputError):
        return row
    try:
        check_tags(row.tags)
    except InputError as error:
        return error
    return row if row.tags else row._replace(tags=default_tags)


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
