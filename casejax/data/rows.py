"""Tables that a caller holds in memory. Each is written to the cache, and then read as any file is."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from casejax.config import cache_folder
from casejax.errors import InputError

_ONE_TABLE = "definitions", "synonyms"
_SEVERAL_TABLES = "posts", "counts"


def with_files(data: Mapping[str, Any]) -> dict[str, Any]:
    """A `[data]` section in which whatever was given as rows has become a path."""
    section = dict(data)
    for key, value in data.items():
        if value is None or is_path(value):
            continue
        if key in _ONE_TABLE:
            section[key] = table_file(key, value)
        elif key in _SEVERAL_TABLES:
            is_list_of_tables = isinstance(value, list | tuple) and not any(isinstance(each, Mapping) for each in value)
            section[key] = [table_file(key, table) for table in (value if is_list_of_tables else [value])]
        elif key == "candidates" and isinstance(value, Iterable):
            section[key] = str(_folder({"candidates.txt": "\n".join(map(str, value)).encode()}) / "candidates.txt")
        elif key == "questions":
            if not isinstance(value, Mapping) or not value.keys() <= {"train", "dev", "test"}:
                raise InputError('data.questions must be a folder, or rows by split: {"train": ..., "test": ...}')
            section[key] = str(_folder({f"{split}.jsonl": _json_lines(key, rows) for split, rows in value.items()}))
    return section


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def table_file(name: str, table: Any) -> str:
    if is_path(table):
        return os.fspath(table)
    return str(_folder({f"{name}.jsonl": _json_lines(name, table)}) / f"{name}.jsonl")


def _json_lines(name: str, table: Any) -> bytes:
    rows: Iterable[Any] = table
    if hasattr(table, "iloc"):  # pandas, whose columns of mixed types Arrow would refuse
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
    elif hasattr(table, "__arrow_c_stream__"):
        import pyarrow

        rows = pyarrow.table(table).to_pylist()
    rows = list(rows) if isinstance(rows, Iterable) else [rows]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError(f"{name} must be a path, a list of dicts, a data frame or an Arrow table")
    try:
        return msgspec.json.Encoder(enc_hook=_plain, order="deterministic").encode_lines(map(dict, rows))
    except (TypeError, UnicodeError) as error:
        raise InputError(f"{name}: a row cannot be read: {error}") from None


def _plain(value: Any) -> Any:
    """NumPy's arrays and scalars as Python's; anything else, such as a timestamp, as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _folder(files: Mapping[str, bytes]) -> Path:
    """Named for its content, so that the same rows are the same data to a run that resumes."""
    folder = cache_folder() / "rows" / hashlib.blake2b(msgspec.msgpack.encode(files), digest_size=10).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with tempfile.NamedTemporaryFile(dir=folder.parent, delete=False) as draft:
            draft.write(content)
        Path(draft.name).replace(folder / name)
    return folder
