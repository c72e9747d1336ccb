"""Ordered parallel maps that never run far ahead of their consumer."""

import collections
import concurrent.futures
import contextlib
import functools
import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterable, Iterator

from casejax.errors import TrainingError

type Map = Callable[[Callable, Iterable], Iterator]


def cores() -> int:
    return os.process_cpu_count() or 1


def _ordered(pool: concurrent.futures.Executor, ahead: int, function: Callable, items: Iterable) -> Iterator:
    pending: collections.deque[concurrent.futures.Future] = collections.deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextlib.contextmanager
def _mapping(pool: concurrent.futures.Executor, ahead: int) -> Iterator[Map]:
    try:
        yield functools.partial(_ordered, pool, ahead)
    except concurrent.futures.BrokenExecutor:
        raise TrainingError("a worker process was killed, perhaps for lack of memory: run this again") from None
    finally:
        pool.shutdown(cancel_futures=True)


def threads(workers: int, ahead: int = 0) -> contextlib.AbstractContextManager[Map]:
    """For work in NumPy, which releases the interpreter lock. It starts `ahead` items early; by default, a few."""
    return _mapping(concurrent.futures.ThreadPoolExecutor(workers), ahead or workers + 2)


def processes(workers: int) -> contextlib.AbstractContextManager[Map]:
    """For work in Python. Workers are spawned, as forking a process that has JAX's threads can deadlock."""
    if workers <= 1:
        return contextlib.nullcontext(map)
    context = multiprocessing.get_context("spawn")
    return _mapping(concurrent.futures.ProcessPoolExecutor(workers, context, _follow_parent), workers + 2)


def as_they_arrive[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` while that many items are waiting, and otherwise of one. A thread starts to read at once."""
    waiting: queue.Queue = queue.Queue(2 * size)
    end: concurrent.futures.Future = concurrent.futures.Future()

    def read() -> None:
        try:
            for item in items:
                waiting.put(item)
            end.set_result(None)
        except BaseException as error:
            end.set_exception(error)
        waiting.put(end)

    def groups() -> Iterator[list[T]]:
        while (first := waiting.get()) is not end:
            yield [first, *(waiting.get() for _ in range(size - 1))] if waiting.qsize() >= size else [first]
        end.result()

    threading.Thread(target=read, daemon=True).start()
    return groups()


def _follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and exits when it does, even if it was killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
