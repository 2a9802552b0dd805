"""What the user reads in the terminal."""

import io
import logging
import math
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import rich.progress
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn

from thriftseg.runtime.host import is_first_rank
from thriftseg.runtime.phrases import printable


def say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def byte_size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


class Progress:
    """Says how far long work is and how long remains: as a bar on a terminal, as occasional lines in a log."""

    def __init__(self, label: str, total: int, done: int = 0, *, silent: bool = False) -> None:
        self.done, self.note = done, ""
        silent = silent or not is_first_rank()  # ranks share one terminal
        columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "{task.fields[note]}"
        self._bar = rich.progress.Progress(
            *(TextColumn(column, markup=False) if isinstance(column, str) else column for column in columns),
            console=Console(stderr=True),
            auto_refresh=False,  # its thread could hold a lock while the loader forks
            speed_estimate_period=3600,
            transient=True,
            disable=silent or not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task(printable(label), total=total, completed=done, note="")
        self._pause = math.inf if silent else 20 if self._bar.disable else 0.2
        self._shown = time.monotonic()

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        self._bar.update(self._task, completed=self.done, note=self.note)
        if time.monotonic() - self._shown >= self._pause:
            self._shown, (task,) = time.monotonic(), self._bar.tasks
            self._bar.refresh()
            if self._bar.disable:
                left = f", {duration(task.time_remaining)} left" if task.time_remaining else ""
                say(f"{task.description}: {task.percentage:.0f}%{left}  {self.note}".rstrip())

    def __enter__(self) -> "Progress":
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.stop()


@contextmanager
def quiet_libraries() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(before)
