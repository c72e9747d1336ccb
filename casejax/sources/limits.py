"""Input past these sizes is refused. Each is far above real use."""

from casejax.errors import InputError

ROW_CHARACTERS = 16_000_000
TAGS_ON_A_POST = 1_000


def row_too_long(place: str) -> InputError:
    return InputError(f"{place}: a row is longer than the limit of {ROW_CHARACTERS:,} characters; split it")
