"""Progress on stderr: a live bar on a terminal, plain lines anywhere else."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

log = logging.getLogger("casejax")

_SECONDS_BETWEEN_LINES = 15


class _StandardError(logging.Handler):
    """Looks `sys.stderr` up for each line, as a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_progress(is_wanted: bool = True) -> Iterator[None]:
    """Sends the log to stderr for a while, unless it has been given a handler of its own."""
    if log.handlers or not is_wanted:
        yield
        return
    handler, level, propagates = _StandardError(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagates


@contextlib.contextmanager
def progress(label: str, total: float | None, unit: str, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each amount of finished work. Silent unless the `casejax` logger shows INFO."""
    began = printed = time.monotonic()
    before = done

    def status() -> str:
        rate = (done - before) / max(time.monotonic() - began, 1e-9)
        if not (total and rate):
            return f"{done:,.0f} {unit}, {rate:,.0f} a second"
        minutes, seconds = divmod(round(max(total - done, 0) / rate), 60)
        return f"{done / total:.0%}, {rate:,.0f} {unit} a second, {minutes}:{seconds:02} left"

    with contextlib.ExitStack() as stack:
        bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
            bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
            task = bar.add_task(label, total=total, completed=int(done), status="")

        def advance(amount: float) -> None:
            nonlocal done, printed
            done += amount
            if bar:
                bar.update(task, completed=done, status=status())
            elif time.monotonic() - printed > _SECONDS_BETWEEN_LINES:
                printed = time.monotonic()
                log.info("%s: %s", label, status())

        yield advance
