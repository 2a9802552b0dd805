"""Read and write image files while the network works."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")
MOST_TASKS = 64
MOST_PIXELS = 16_000_000


def overlapped(tasks: Iterable[tuple[int, Callable[[], Result]]]) -> Iterator[Result]:
    """Runs (pixels, work) tasks in threads, ahead of the reader of their results, which come in order.

    How far ahead is bounded in pixels, since a handful of large images would fill the memory.
    """
    pending: deque[tuple[int, Future[Result]]] = deque()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for pixels, work in tasks:
            pending.append((pixels, pool.submit(work)))
            del work  # it may hold an image
            while len(pending) > MOST_TASKS or sum(size for size, _ in pending) > MOST_PIXELS:
                yield pending.popleft()[1].result()
        while pending:
            yield pending.popleft()[1].result()
