"""The failures that a command reports in one message."""


class InputError(ValueError):
    """Bad input. The message says what was wrong, where, and what to do; commands print it and exit with status 2."""


class TrainingError(RuntimeError):
    """Training cannot go on, through no fault of the input. What was saved is intact."""


class Interrupted(TrainingError):
    """Training was asked to stop, and has saved its state."""
