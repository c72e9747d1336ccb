"""The sets of clozes that a run is scored on."""

from collections.abc import Mapping, Sequence

from casejax.sources.records import Question
from casejax.text.blank import BLANK, split_at_blank

type Splits = Mapping[str, Sequence[Question]]
"""By name: "dev" and "test" are questions, and "dev-posts" and "test-posts" are clozes from held-out posts."""
SCORED_SPLITS = "dev", "test", "dev-posts", "test-posts"
MEASURED = "measured"
"""In scores that a run cannot measure again, the key that says when they were: "before the refit", for instance."""

_ENOUGH_FOR_A_HEADLINE = 200
"""With fewer questions, the 95% interval of an accuracy is over 13 points wide."""


def is_posts(split: str) -> bool:
    return split.endswith("-posts")


def headline_split(splits: Splits) -> str:
    """The test questions, unless they are too few to tell systems apart and the held-out posts have more."""
    return "test" if len(splits["test"]) >= min(_ENOUGH_FOR_A_HEADLINE, len(splits["test-posts"])) else "test-posts"


def unfinished(questions: Sequence[Question]) -> list[Question]:
    """Without the words after the blank, as when someone is typing."""
    return [question._replace(text=split_at_blank(question.text)[0] + BLANK) for question in questions]


def groups_of(questions: Sequence[Question], as_posts: bool) -> list[str]:
    """Each cloze's thread, or each question's head tag. The clozes of a group are not independent."""
    if as_posts:
        return [question.uid for question in questions]
    return [question.tags[0] if question.tags else question.text for question in questions]
