"""Finds the rows in JSON: an array, JSON Lines, an API's page, or a pandas frame."""

from collections.abc import Iterable, Iterator
from typing import Any

from casejax.errors import InputError
from casejax.sources.cells import RowOrError
from casejax.sources.columns import ColumnFinder, Match
from casejax.sources.files import split_lines
from casejax.sources.json_values import document_values, is_whole_value, line_values

type Object = dict[str, Any]

# Jira keeps a row's fields one level down, and so do GraphQL's edges.
_INNER_KEYS = "fields", "node"
# A list under one of these keys belongs to the post that holds it.
_REPLY_KEYS = "comments", "answers", "replies"
_DEEPEST_LIST = 6
_ROWS_TO_SEE = 20


def json_rows(head: str, chunks: Iterator[str], finder: ColumnFinder, expect_lines: bool) -> Iterator[RowOrError]:
    """`head` is the first of the chunks. With `expect_lines`, a broken first line is taken for a bad row."""
    first, _, rest = head.lstrip().partition("\n")
    opens_document = first.startswith("[") or first.strip() == "{"
    if not opens_document and (expect_lines or is_whole_value(first)):
        values = line_values(split_lines(chunks, finder.file), finder.file)
        is_alone = not (expect_lines or rest.strip())
    else:
        values = document_values(chunks, finder.file)
        is_alone = first.startswith("{") and "\n{" not in rest
    for line, value in values:
        for row in _rows_in(value, finder, is_alone):
            if isinstance(row, dict):
                yield line, finder.cells_of(_flat(row), line)
            elif isinstance(row, InputError):
                yield line, row
            else:
                yield line, InputError(f"{finder.file}, line {line}: each row must be an object with named fields")


def _flat(row: Object) -> Object:
    for key in _INNER_KEYS:
        if isinstance(row.get(key), dict):
            return row[key] | {name: value for name, value in row.items() if name != key}
    return row


def _rows_in(value: Any, finder: ColumnFinder, is_alone: bool) -> Iterable[Any]:
    """An object is a row, unless it wraps rows. One of many is a row as soon as it has any of our columns."""
    if not isinstance(value, dict):
        return value if _is_list_of_objects(value) else [value]
    if "post_stream" in value:
        return _discourse_topic(value)
    fields = tuple(_flat(value))
    own = finder.match(fields)
    if own.is_enough and all(isinstance(cells, dict) for cells in value.values()) and _same_keys(value.values()):
        # pandas saves a frame by column unless told otherwise.
        return ({column: cells[index] for column, cells in value.items()} for index in next(iter(value.values())))
    if own.positions and not is_alone:
        return [value]
    not_rows = {fields[at] for found in own.positions.values() for at in found}
    if own.is_enough:
        not_rows.update(_REPLY_KEYS)
    lists = dict(_lists_in({key: inner for key, inner in _flat(value).items() if key not in not_rows}))
    key = _best_list(lists, own, finder, is_alone)
    if key is None:
        is_empty_page = is_alone and not own.positions and [] in value.values()
        return [] if is_empty_page else [value]
    finder.report.ignore(f"the list {other}" for other in lists if other != key)
    return lists[key]


def _discourse_topic(topic: Object) -> list[Any]:
    """The topic has the title and the tags, and its posts have the text."""
    posts = topic["post_stream"].get("posts") if isinstance(topic["post_stream"], dict) else None
    return [topic, *posts] if isinstance(posts, list) else [topic]


def _same_keys(objects: Iterable[Object]) -> bool:
    first, *others = objects
    return all(other.keys() == first.keys() for other in others)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _lists_in(wrapper: Object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, list[Any]]]:
    """Each list of objects under the wrapper, with the keys that lead to it."""
    names, table = wrapper.get("columns"), wrapper.get("rows", wrapper.get("data"))
    if isinstance(names, list) and isinstance(table, list) and all(isinstance(row, list) for row in table):
        yield ".".join((*path, "rows")), [dict(zip(map(str, names), row, strict=False)) for row in table]
        return
    inner = list(wrapper.values())
    if (
        inner
        and all(isinstance(row, dict) for row in inner)
        and (len(inner) > 1 or "0" in wrapper)
        and _same_keys(inner)
    ):
        yield ".".join((*path, "*")), inner
    for key, value in wrapper.items():
        if _is_list_of_objects(value):
            yield ".".join((*path, key)), value
        elif isinstance(value, dict) and len(path) < _DEEPEST_LIST:
            yield from _lists_in(value, (*path, key))


def _best_list(lists: dict[str, list[Any]], own: Match, finder: ColumnFinder, is_alone: bool) -> str | None:
    """The list whose objects have the most of our columns, unless their wrapper is more like a row than they are."""
    sizes = {}
    for key, rows in lists.items():
        fields = dict.fromkeys(name for row in rows[:_ROWS_TO_SEE] if isinstance(row, dict) for name in _flat(row))
        match = finder.match(tuple(fields))
        if match.is_enough and (not own.is_enough or len(match.positions) >= len(own.positions)):
            sizes[key] = len(match.positions)
    best = [key for key in sizes if sizes[key] == max(sizes.values())]
    if len(best) > 1:
        raise InputError(f"{finder.file}: both {best[0]!r} and {best[1]!r} hold rows: save each as a file of its own")
    if not best and is_alone and lists and not own.positions:
        # No list has the columns. The message about that should name those that the likeliest one does have.
        return max(lists, key=lambda key: len(lists[key]))
    return best[0] if best else None
