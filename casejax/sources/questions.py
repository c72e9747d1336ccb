"""Ready questions: a table, the QUASAR-S form, or one question a line."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from casejax.errors import InputError
from casejax.sources.files import files_in, plain_name
from casejax.sources.objects import ITEM
from casejax.sources.records import SPLITS, Question
from casejax.sources.shapes import QUESTIONS
from casejax.sources.tables import read_rows
from casejax.sources.tags import spaces_separate, split_tags
from casejax.text.blank import split_at_blank
from casejax.text.tokens import check_name

_SPLIT_FILE = re.compile(r"(?:questions[-_.])?(train|dev|test|valid|validation|val)(?:[-_.]questions)?\.\w+")
_QUASAR_UID = re.compile(r"([^@]+)@[^@]+@-?\d+")


def head_of(uid: str) -> str | None:
    """The tag whose definition a QUASAR-S question comes from. The question's own prefix is sometimes broken."""
    match = _QUASAR_UID.fullmatch(uid)
    return match[1] if match else None


def read_questions(
    path: Path | str, columns: Mapping[str, str] = {}, need_answers: bool = True, fates: Counter[str] | None = None
) -> Iterator[Question]:
    by_space, rows = spaces_separate(read_rows(Path(path), QUESTIONS, columns, fates), 2)
    name = str(path)
    for line, (text, answer, tags, uid) in rows:
        head, text = head_of(uid), " ".join(text.replace(ITEM, " ").split())
        if head:
            prefix, _, rest = f" {text}".partition(" -- ")
            text = (prefix if "@placeholder" in prefix or not rest else rest).strip()
        try:
            split_at_blank(text)
        except InputError as error:
            raise InputError(f"{name}, line {line}: {error}") from None
        if answer.count(ITEM) > 1 or (need_answers and not answer):
            raise InputError(f"{name}, line {line}: needs exactly one answer, in a column named 'answer'")
        own_tags = (
            (check_name(head, f"{name}, line {line}"),) if head else split_tags(tags, f"{name}, line {line}", by_space)
        )
        yield Question(text, own_tags, check_name(answer.lstrip(ITEM), f"{name}, line {line}"), uid)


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
