"""`casejax predict`: one question, a prompt, or a file."""

import argparse
import contextlib
import itertools
import sys
from collections.abc import Iterable

import msgspec

from casejax.api import load
from casejax.cli.asking import Asking
from casejax.cli.printing import percent, print_json, print_table
from casejax.data.clozes import check_tags
from casejax.errors import InputError
from casejax.inference.answers import Explanation
from casejax.inference.predictor import check_top_k
from casejax.sources.records import Question
from casejax.support.progress import log
from casejax.text.blank import ANY_BLANK, BLANK, split_at_blanks

_TAGS_FLAG = " --tags"


def main(arguments: argparse.Namespace) -> None:
    _check(arguments)
    tags = _tags(arguments.tags)
    model = load(arguments.run)
    asking = Asking(model, arguments.top_k, model.shortlist(arguments.candidates), arguments.sources or 0)
    if asking.shortlist and asking.shortlist.unknown:
        log.warning("candidates that are not among the model's answers: %s", ", ".join(asking.shortlist.unknown))
    if asking.sources:
        model.sources("", model.answers[0])  # refuses a run that has none, before any question is read
    if arguments.input:
        from casejax.cli.predict_file import answer_file

        answer_file(asking, arguments.input, tags)
    elif arguments.text is None:
        _prompt(asking, tags, arguments)
    else:
        _answer(asking, Question(arguments.text, tags), arguments)


def _check(arguments: argparse.Namespace) -> None:
    if arguments.text is not None and arguments.input:
        raise InputError("give one sentence, in quotes and before --tags, or --input FILE")
    if arguments.text is None and any(ANY_BLANK.search(word) for word in arguments.tags + (arguments.candidates or [])):
        raise InputError("give the sentence before --tags and --candidates")
    if arguments.explain and (arguments.input or arguments.candidates or arguments.sources):
        raise InputError("--explain does not combine with --input, --candidates or --sources")
    if arguments.sources is not None and arguments.sources < 1:
        raise InputError(f"--sources is {arguments.sources}: give 1 or more, or leave it out")
    check_top_k(arguments.top_k)
    if arguments.text is not None:
        _check_blanks(arguments.text, arguments.explain)


def _check_blanks(text: str, explain: bool) -> None:
    if len(split_at_blanks(text)) > 2 and explain:
        raise InputError("--explain takes a sentence with one blank")


def _tags(words: Iterable[str]) -> tuple[str, ...]:
    tags = tuple(tag.strip() for word in words for tag in word.split(",") if tag.strip())
    check_tags(tags)
    return tags


def _prompt(asking: Asking, tags: tuple[str, ...], arguments: argparse.Namespace) -> None:
    """A mistake in one line is only reported. `tags` are for the lines that have none."""
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  it gives `input` editing and a history
    asking.fill(Question(BLANK, ()))  # compiles, so that the first answer is as quick as the others
    log.info("Type a sentence with %s for each blank, then%s and any tags. Ctrl-D ends.", BLANK, _TAGS_FLAG)
    with contextlib.suppress(EOFError):
        while True:
            text, _, own_tags = input("> " if is_terminal else "").partition(_TAGS_FLAG)
            try:
                if text.strip():
                    _answer(asking, Question(text, _tags(own_tags.split()) or tags), arguments)
            except InputError as error:
                log.warning("%s", error)
            sys.stdout.flush()


def _answer(asking: Asking, question: Question, arguments: argparse.Namespace) -> None:
    _check_blanks(question.text, arguments.explain)
    blanks = asking.fill(question)
    if blanks[0].unknown_tags:
        log.info("tags that the model does not know: %s", ", ".join(blanks[0].unknown_tags))
    if arguments.explain:
        _print_explanation(asking.model.explain(question.text, question.tags, asking.top_k), arguments.json)
        return
    if arguments.json:
        found = msgspec.to_builtins([list(asking.for_json(question, answers)) for answers in blanks])
        print_json(found if len(found) > 1 else found[0])
        return
    for number, answers in enumerate(blanks, 1):
        if number > 1:
            print()
        rows = [(answer, f"{probability:.3f}") for answer, probability in answers]
        print_table((f"blank {number}" if len(blanks) > 1 else "answer", "probability"), rows)
        if sources := asking.sources_of(question, answers):
            print()
            print_table(
                ("post", f"sources for {answers[0].answer}"), [(each.id, each.text) for each in sources], left=2
            )
        elif asking.sources:
            log.info("no post mentions %s", answers[0].answer)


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
