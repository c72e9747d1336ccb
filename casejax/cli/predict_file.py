"""`casejax predict --input`: a line of JSON for each row of a file, or of a pipe as the row arrives."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from casejax.cli.asking import Asking
from casejax.data.clozes import check_tags
from casejax.errors import InputError
from casejax.sources.files import is_live
from casejax.sources.questions import read_question_rows
from casejax.sources.records import Question
from casejax.support.fetching import input_file
from casejax.support.parallel import as_they_arrive
from casejax.text.blank import ANY_BLANK, BLANK

type _Row = tuple[int, Question | InputError]
"""With its line number."""


def answer_file(asking: Asking, name: str, default_tags: tuple[str, ...]) -> None:
    """A bad row does not stop the others, but makes the command fail at the end."""
    path, model = input_file(name), asking.model
    read = read_question_rows(path, model.run.description().config.data.columns)
    rows = ((line, _checked(row, default_tags)) for line, row in read)
    groups: Iterable[tuple[Iterable[_Row], bool]] = [(rows, True)]
    if is_live(path):
        # Only a full chunk goes in bulk: each smaller size would be compiled, while someone waits.
        arriving = as_they_arrive(rows, model.chunk_size)
        asking.fill(Question(BLANK, ()))
        groups = ((group, len(group) > 1) for group in arriving)

    encode, output, bad_lines = msgspec.json.Encoder().encode, sys.stdout.buffer, []
    for group, in_bulk in groups:
        for record in _records(asking, group, in_bulk):
            output.write(encode(record) + b"\n")
            if "error" in record:
                bad_lines.append(record["line"])
        output.flush()
    if bad_lines:
        raise InputError(f"{name}: {len(bad_lines):,} rows have an error, the first on line {bad_lines[0]}")


def _checked(row: Question | InputError, default_tags: tuple[str, ...]) -> Question | InputError:
    if isinstance(row, InputError):
        return row
    try:
        check_tags(row.tags)
    except InputError as error:
        return error
    return row if row.tags else row._replace(tags=default_tags)


def _records(asking: Asking, rows: Iterable[_Row], in_bulk: bool) -> Iterator[dict[str, Any]]:
    def goes_in_bulk(row: Question | InputError) -> bool:
        return in_bulk and isinstance(row, Question) and len(ANY_BLANK.findall(row.text)) == 1

    to_answer, to_print = itertools.tee((line, row, goes_in_bulk(row)) for line, row in rows)
    questions: Any = (row for _, row, is_in_bulk in to_answer if is_in_bulk)
    answered = asking.model.answer_all(questions, asking.top_k, asking.shortlist)
    unknown = {"unknown_candidates": asking.shortlist.unknown} if asking.shortlist else {}
    for line, row, is_in_bulk in to_print:
        if isinstance(row, InputError):
            yield {"line": line, "error": str(row)}
            continue
        blanks = [asking.for_json(row, answers) for answers in ([next(answered)] if is_in_bulk else asking.fill(row))]
        found = {"answers": blanks[0]} if len(blanks) == 1 else {"blanks": blanks}
        uid = {"uid": row.uid} if row.uid else {}
        yield {"line": line, **uid, "question": row.text, "tags": row.tags, **found, **unknown}
