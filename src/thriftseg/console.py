"""What the user reads in the terminal."""

import sys
import time

from thriftseg.phrases import printable


def say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def byte_size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


class Progress:
    """Says how far long work is and how long remains: in place on a terminal, as occasional lines in a log."""

    def __init__(self, label: str, total: int, done: int = 0, *, silent: bool = False) -> None:
        self.label, self.total, self.done, self.silent = label, total, done, silent
        self.note = ""
        self._done_at_start = done
        self._started = self._shown = time.monotonic()
        self._in_place = sys.stderr.isatty()

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        now = time.monotonic()
        if self.silent or now - self._shown < (0.5 if self._in_place else 20):
            return
        self._shown = now
        left = (now - self._started) / max(self.done - self._done_at_start, 1) * max(self.total - self.done, 0)
        line = f"{self.label}: {self.done / max(self.total, 1):.0%}, {duration(left)} left  {self.note}".rstrip()
        print(f"\r{line}\x1b[K" if self._in_place else line + "\n", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._in_place and not self.silent:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
