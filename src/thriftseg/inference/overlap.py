"""Work on several images at once, in bounded memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from thriftseg.host import usable_cores

Result = TypeVar("Result")
Task = tuple[int, Callable[[], Result]]
"""The pixels that some work holds in memory, and the work."""
MOST_THREADS = 8
MOST_TASKS = 64
MOST_PIXELS = 16_000_000


def overlapped(tasks: Iterable[Task[Result]], threads: int = MOST_THREADS) -> Iterator[Result]:
    """Runs tasks in threads, ahead of the reader of their results, which come in order.

    How far ahead is bounded in pixels, since a handful of large images would fill the memory.
    """
    pending: deque[tuple[int, Future[Result]]] = deque()
    pool = ThreadPoolExecutor(min(usable_cores(), threads))
    try:
        for pixels, work in tasks:
            pending.append((pixels, pool.submit(work)))
            del work  # it may hold an image
            while len(pending) > MOST_TASKS or sum(size for size, _ in pending) > MOST_PIXELS:
                yield pending.popleft()[1].result()
        while pending:
            yield pending.popleft()[1].result()
    finally:
        pool.shutdown(cancel_futures=True)


def side_by_side(tasks: Sequence[Task[Result]], device: torch.device) -> Iterator[Result]:
    """For tasks that run a network. A CPU does more with a task on each core than with all cores on each task."""
    cores = torch.get_num_threads()
    fitting = math.ceil(MOST_PIXELS / max((pixels for pixels, _ in tasks), default=1))
    threads = max(1, min(MOST_THREADS, len(tasks), fitting, cores if device.type == "cpu" else MOST_THREADS))
    torch.set_num_threads(max(1, cores // threads))
    try:
        yield from overlapped(tasks, threads) if threads > 1 else (work() for _, work in tasks)
    finally:
        torch.set_num_threads(cores)
