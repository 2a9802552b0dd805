"""Work on many files or images at once, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from thriftseg.runtime.console import Progress
from thriftseg.runtime.host import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = tuple[int, Callable[[], Result]]
"""The pixels that some work holds in memory, and the work."""
MOST_THREADS = 8
MOST_PIXELS = 16_000_000


def overlapped(tasks: Iterable[Work[Result]], threads: int = MOST_THREADS, ahead: int = 64) -> Iterator[Result]:
    """Results in order. Unlike `Executor.map`, it runs only so many tasks and pixels ahead of their reader."""
    pending: deque[tuple[int, Future[Result]]] = deque()
    pool = ThreadPoolExecutor(min(usable_cores(), threads))
    try:
        for pixels, work in tasks:
            pending.append((pixels, pool.submit(work)))
            del work  # it may hold an image
            while len(pending) > ahead or sum(size for size, _ in pending) > MOST_PIXELS:
                yield pending.popleft()[1].result()
        while pending:
            yield pending.popleft()[1].result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_threads(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
    """For items of unknown size."""
    tasks = ((0, partial(work, item)) for item in items)
    with Progress(label, len(items)) as progress:
        for result in overlapped(tasks, ahead=4 * min(usable_cores(), MOST_THREADS)):
            yield result
            progress.advance()
