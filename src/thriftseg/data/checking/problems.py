"""Faults in a data set, and what they mean for a run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from thriftseg.data.catalog import Problem
from thriftseg.errors import ThriftsegError
from thriftseg.runtime.console import say

LEAVE_OUT_HINT = (
    "Mend these files, or leave them out in params.yaml: list names or patterns under data.exclude, "
    "or set data.skip_bad_files to true. If files are taken for the wrong thing, set data.images and data.masks."
)
_SHOWN_OF_A_KIND = 3
_DETAILS = re.compile(r"[:;].*|\S*[\d/]\S*|\S+\.\w+", re.DOTALL)
"""What differs between messages of one kind: numbers, files' names, and whatever follows the cause."""


@dataclass(frozen=True, slots=True)
class Blocker(Problem):
    """A fault of the data set as a whole, which leaving files out does not cure."""


def problem_from(error: ThriftsegError, file: Path) -> Problem:
    return Problem(str(file), str(error).removeprefix(f"{file}: "))


def blocker_from(error: ThriftsegError, root: Path) -> Blocker:
    """Under the file that the error names, if that lies in `root`."""
    if str(error).startswith(str(root)) and (end := str(error).find(": ", len(str(root)))) > 0:
        return Blocker(str(error)[:end], str(error)[end + 2 :])
    return Blocker(str(root), str(error))


def by_kind(lines: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Of each kind of (file, message), the first few, and how many more there are."""
    kinds = defaultdict(list)
    for file, message in lines:
        kinds[_DETAILS.sub("", message)].append(f"{file}: {message}")
    for alike in kinds.values():
        shown = alike if len(alike) <= _SHOWN_OF_A_KIND + 1 else alike[:_SHOWN_OF_A_KIND]
        yield from shown
        if rest := len(alike) - len(shown):
            yield f"and {rest:,} more like these, which `thriftseg check --json` lists"


def stop_on(problems: Sequence[Problem]) -> None:
    """Raises one error for all the problems that stop a run."""
    stopping = [problem for problem in problems if problem.stops_run]
    if not stopping:
        return
    stopping.sort(key=lambda problem: not isinstance(problem, Blocker))
    lines = [f"  {line}" for line in by_kind((problem.file, problem.message) for problem in stopping)]
    if not isinstance(stopping[-1], Blocker):
        lines.append(LEAVE_OUT_HINT)
    raise ThriftsegError("\n".join(["The data can't be used as it is:", *lines]))


def mention(problems: Sequence[Problem]) -> None:
    """For the problems that don't stop a run."""
    for line in by_kind((problem.file, problem.message) for problem in problems):
        say(f"note: {line}")
