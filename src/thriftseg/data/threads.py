"""Work on many files at once, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from thriftseg.console import Progress
from thriftseg.host import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 8


def map_in_threads(work: Callable[[Item], Result], items: Sequence[Item], label: str) -> Iterator[Result]:
    """Results in the order of the items. Unlike `Executor.map`, it holds only a few tasks at a time."""
    threads = min(usable_cores(), _MOST_THREADS)
    pending: deque[Future[Result]] = deque()
    with Progress(label, len(items)) as progress, ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
                progress.advance()
        yield from (task.result() for task in pending)
