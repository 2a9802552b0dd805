"""Faults in a data set, and what they mean for a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thriftseg.data.catalog import Problem
from thriftseg.errors import ThriftsegError
from thriftseg.runtime.console import say

LEAVE_OUT_HINT = (
    "Mend these files, or leave them out in params.yaml: list names or patterns under data.exclude, "
    "or set data.skip_bad_files to true."
)
_MOST_LISTED = 20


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


def stop_on(problems: Sequence[Problem]) -> None:
    """Raises one error for all the problems that stop a run."""
    stopping = [problem for problem in problems if problem.stops_run]
    if not stopping:
        return
    stopping.sort(key=lambda problem: not isinstance(problem, Blocker))
    lines = [f"  {problem.file}: {problem.message}" for problem in stopping[:_MOST_LISTED]]
    if len(stopping) > _MOST_LISTED:
        lines.append(f"  and {len(stopping) - _MOST_LISTED} more, which `thriftseg check` lists")
    if not isinstance(stopping[-1], Blocker):
        lines.append(LEAVE_OUT_HINT)
    raise ThriftsegError("\n".join(["The data can't be used as it is:", *lines]))


def mention(problems: Sequence[Problem]) -> None:
    """For the problems that don't stop a run."""
    for problem in problems[:_MOST_LISTED]:
        say(f"note: {problem.file}: {problem.message}")
    if len(problems) > _MOST_LISTED:
        say(f"note: and {len(problems) - _MOST_LISTED} more, which `thriftseg check` lists")
