"""The one error that a user can cause."""


class InputError(ValueError):
    """Bad input. The message says what was wrong, where, and what to do; commands print it and exit with status 2."""
