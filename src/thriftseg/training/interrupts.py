"""Ctrl-C and SIGTERM, held back until the step is over and a checkpoint is written."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Yields the list of the signals that have arrived. A second Ctrl-C interrupts at once."""
    arrived: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in arrived:
            raise KeyboardInterrupt
        arrived.append(number)

    earlier = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield arrived
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
