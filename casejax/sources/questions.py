"""Ready questions: a table, the QUASAR-S form, or one question a line."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from casejax.errors import InputError
from casejax.sources.cells import ITEM
from casejax.sources.files import files_in, is_live, name_of, plain_name
from casejax.sources.records import SPLITS, FileReport, Question
from casejax.sources.shapes import QUESTIONS
from casejax.sources.tables import read_rows, read_rows_or_errors
from casejax.sources.tags import spaces_separate, spaces_separate_in, split_tags
from casejax.text.blank import split_at_blank, split_at_blanks
from casejax.text.tokens import check_name

_SPLIT_FILE = re.compile(r"(?:questions[-_.])?(train|dev|test|valid|validation|val)(?:[-_.]questions)?\.\w+")
_QUASAR_UID = re.compile(r"([^@]+)@[^@]+@-?\d+")
_TAGS = list(QUESTIONS.columns).index("tags")
_ONE_ANSWER = "needs exactly one answer, in a column named 'answer'"


def head_of(uid: str) -> str | None:
    """The tag whose definition a QUASAR-S question comes from. The question's own prefix is sometimes broken."""
    match = _QUASAR_UID.fullmatch(uid)
    return match[1] if match else None


def _to_question(cells: list[str], place: str, by_space: bool, check_blanks: Callable[[str], object]) -> Question:
    text, answer, tags, uid = cells
    head, text = head_of(uid), " ".join(text.replace(ITEM, " ").split())
    if not text:
        raise InputError(f"{place}: has no question: give its text in a column or field named 'question'")
    if head:
        prefix, _, rest = f" {text}".partition(" -- ")
        text = (prefix if "@placeholder" in prefix or not rest else rest).strip()
    try:
        check_blanks(text)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    if answer.count(ITEM) > 1:
        raise InputError(f"{place}: {_ONE_ANSWER}")
    own_tags = (check_name(head, place),) if head else split_tags(tags, place, by_space)
    return Question(text, own_tags, check_name(answer.lstrip(ITEM), place), uid)


def read_questions(
    path: Path | str, columns: Mapping[str, str] = {}, report: FileReport | None = None
) -> Iterator[Question]:
    """The questions of a file. A bad row raises its error."""
    file = name_of(Path(path))
    by_space, rows = spaces_separate(read_rows(Path(path), QUESTIONS, columns, report), _TAGS)
    for line, cells in rows:
        question = _to_question(cells, f"{file}, line {line}", by_space, split_at_blank)
        if not question.answer:
            raise InputError(f"{file}, line {line}: {_ONE_ANSWER}")
        yield question


def read_question_rows(
    path: Path | str, columns: Mapping[str, str] = {}
) -> Iterator[tuple[int, Question | InputError]]:
    """Each row's line number, with its question or what is wrong with it. Only a fault of the whole file is raised.

    A question may have several blanks. The path "-" is standard input. There, and from any pipe, a row is yielded as
    soon as its line has come.
    """
    path = Path(path)
    file, live, rows = name_of(path), is_live(path), read_rows_or_errors(path, QUESTIONS, columns)
    by_space = False
    if not live:
        by_space, rows = spaces_separate(rows, _TAGS)
    for line, cells in rows:
        if isinstance(cells, InputError):
            yield line, cells
            continue
        if live:
            by_space = spaces_separate_in([cells[_TAGS]])
        try:
            yield line, _to_question(cells, f"{file}, line {line}", by_space, split_at_blanks)
        except InputError as error:
            yield line, error


def split_files(folder: Path) -> dict[str, Path]:
    """The file of each split that has one, in `folder` or in its `questions` folder."""
    found: dict[str, Path] = {}
    for path in files_in(folder / "questions") or files_in(folder):
        if match := _SPLIT_FILE.fullmatch(str(plain_name(path))):
            split = match[1] if match[1] in SPLITS else "dev"
            # Unpacking a file often leaves the compressed one beside it.
            if plain_name(found.setdefault(split, path)) != plain_name(path):
                raise InputError(f"{folder}: both {found[split].name} and {path.name} hold {split} questions: keep one")
    if not found:
        raise InputError(
            f"{folder}: is not a folder with train, dev or test questions, such as dev_questions.json.gz or dev.csv"
        )
    return found
