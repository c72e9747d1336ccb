"""A cell is always a string, whatever the format stored."""

import html
from typing import Any

from casejax.errors import InputError
from casejax.sources.files import without_controls

type Row = tuple[int, list[str]]
"""A line number, and the cells in the order of a shape's columns."""
type RowOrError = tuple[int, list[str] | InputError]

# Control characters are dropped from all input, so these two cannot be part of a value.
ITEM = "\x01"
"""Stands before each item of a cell that was a list."""
NEXT_COLUMN = "\x02"
"""Stands between the cells of a column that the table repeats."""

# APIs wrap a label in an object, and GraphQL wraps lists too.
_VALUE_KEYS = "name", "nodes", "edges", "node", "title", "tag", "label", "value", "rendered"


def to_cell(value: Any) -> str:
    """Raises `TypeError` for a value too nested to be a text or a list of texts."""
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which cannot be stored.
        return (value if value.isprintable() else without_controls(value.encode(errors="ignore").decode())).strip()
    if value is None or value != value:
        return ""
    if isinstance(value, list):
        if any(isinstance(item, list) for item in value):
            raise TypeError
        return "".join(ITEM + to_cell(item) for item in value)
    if isinstance(value, dict):
        return _from_object(value)
    return to_cell(value.decode()) if isinstance(value, bytes) else str(value)


def _from_object(value: dict[str, Any]) -> str:
    if value.get("type") == "doc":
        return to_cell(f"<div>{_document_html(value)}</div>")
    for key in _VALUE_KEYS:
        if key in value:
            return to_cell(value[key])
    if value:
        raise TypeError
    return ""


def _document_html(node: Any) -> str:
    """Jira's API gives a description as a tree, in the Atlassian Document Format."""
    if not isinstance(node, dict) or node.get("type") == "codeBlock":
        return ""
    if node.get("type") == "hardBreak":
        return "<br>"
    if "content" in node:
        return f"<div>{''.join(map(_document_html, node['content']))}</div>"
    return html.escape(str(node.get("text", " ")))
