"""Overlapping the stages of a computation, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from tuner.system.limits import usable_cores

T = TypeVar("T")
R = TypeVar("R")


def bounded_map(pool: Executor, function: Callable[[T], R], items: Iterable[T], window: int) -> Iterator[R]:
    """Like `pool.map`, but with at most `window` results outstanding."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def threaded_map(function: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> Iterator[R]:
    """The results in order, from a pool of threads of its own."""
    threads = threads or min(usable_cores(), 16)
    with ThreadPoolExecutor(threads) as pool:
        yield from bounded_map(pool, function, items, 2 * threads)


def prefetched(items: Iterator[T], thread: Executor) -> Iterator[T]:
    """Produce the next item on `thread` while the caller deals with this one."""
    upcoming = thread.submit(next, items, None)
    while (item := upcoming.result()) is not None:
        upcoming = thread.submit(next, items, None)
        yield item
