"""The columns that each kind of table has, and what exports call them."""

import dataclasses
from collections.abc import Mapping


@dataclasses.dataclass(frozen=True)
class Shape:
    """A kind of table. Names match in any case, with or without spaces, hyphens and underscores."""

    columns: Mapping[str, tuple[str, ...]]
    """Each of our names, with its other spellings in order of preference."""
    needs: tuple[tuple[str, ...], ...]
    """A table has one column from each group."""
    or_only: tuple[tuple[str, ...], ...] = ()
    """Or it has one from each of these groups, and no unknown column."""
    repeatable: tuple[str, ...] = ()
    """Columns that may be repeated or numbered. Of any other, the first is read."""
    gives_way: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """A column's other spellings do not count in a table that has the column named here."""
    one_a_line: bool = False
    """Whether a file with no header holds the first column, one value a line."""

    @classmethod
    def of(cls, *names: str) -> Shape:
        """A table that has all of these columns."""
        return cls(dict.fromkeys(names, ()), tuple((name,) for name in names))


def _of_a_post(*names: str) -> tuple[str, ...]:
    """The names, and then each as in `Ticket Subject` or `issue_title`."""
    owners = "ticket", "issue", "question", "topic", "post"
    return *names, *(f"{owner}_{name}" for name in names for owner in owners)


_TAGS = "tag", "labels", "label"
TEXT_COLUMNS = "title", "body", "text"
POSTS = Shape(
    {
        "title": _of_a_post("title", "subject", "summary"),
        "body": (
            *_of_a_post("body", "body_markdown", "description", "cooked", "raw", "content", "text"),
            *("body_html", "html_body", "message", "abstract", "excerpt", "comment"),
        ),
        "text": (),
        "tags": (*_of_a_post("tags", *_TAGS), "tag_names", "tag_name", "tag_list", "label_names"),
        "id": ("answer_id", "comment_id", "issue_key"),
        "parent_id": (),
        "post_id": (),
        "thread_id": ("question_id", "topic_id", "ticket_id"),
        "score": (),
        "post_number": (),
        "post_type_id": (),
        "deletion_date": ("deleted_at",),
    },
    needs=(TEXT_COLUMNS,),
    or_only=(("tags",), ("id", "post_id", "thread_id")),
    repeatable=("text", "tags"),
    gives_way={"body": "text"},
)
DEFINITIONS = Shape({"tag": ("tag_name", "term"), "text": ("excerpt", "definition")}, needs=(("tag",), ("text",)))
QUESTIONS = Shape(
    {"question": (), "answer": (), "tags": _TAGS, "uid": ("id",)},
    needs=(("question",),),
    repeatable=("tags",),
    one_a_line=True,
)
SYNONYMS = Shape({"alias": ("synonym", "source_tag_name"), "tag": ("target_tag_name",)}, needs=(("alias",), ("tag",)))
COUNTS = Shape.of("context", "answer", "count")

SHAPES = POSTS, DEFINITIONS, QUESTIONS, SYNONYMS, COUNTS
