"""Stages that run ahead of their own stage, beside the present one or right after it.

DVC runs one stage at a time. So what runs ahead leaves its output under its fingerprint, where a training can start
from it, and its stage only moves that into place. One that DVC never reaches with the same fingerprint is never used.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from thriftseg.formats.card import CARD_FILE
from thriftseg.pipeline.job import Places, files_hash, fingerprint_of
from thriftseg.runtime import workspace
from thriftseg.runtime.files import replacing_folder
from thriftseg.studies.plans import StagePlan

SLACK = 1.25


def waiting_output(fingerprint: str) -> Path:
    return workspace.state_folder("ahead") / fingerprint


def collect(plan: StagePlan) -> bool:
    """Whether the stage's output was waiting."""
    if not (waiting := waiting_output(fingerprint := fingerprint_of(plan))).exists():
        return False
    shutil.rmtree(plan.out, ignore_errors=True)
    plan.out.parent.mkdir(parents=True, exist_ok=True)
    # Renamed first, so that a kill never leaves a part of it to pass for the whole.
    shutil.move(waiting.rename(waiting.with_name(f".{fingerprint}.{time.time_ns()}")), plan.out)
    note_done(plan, fingerprint)
    return True


def note_done(plan: StagePlan, fingerprint: str) -> None:
    """DVC has the output from now on, so it is never made ahead."""
    _receipt(fingerprint).write_text(_output_hash(plan))


def note_tried(fingerprint: str) -> None:
    _receipt(fingerprint).write_text("failed")


@contextmanager
def making(fingerprint: str) -> Iterator[Path]:
    """Yields the folder to fill. Another experiment that is at the same training is waited for."""
    with FileLock(f"{_receipt(fingerprint)}.lock"), replacing_folder(waiting_output(fingerprint)) as out:
        yield out


def is_new(plan: StagePlan, fingerprint: str) -> bool:
    pulled = any(fingerprint in card.read_text(encoding="utf-8") for card in plan.out.rglob(CARD_FILE))
    return not (pulled or _receipt(fingerprint).exists() or waiting_output(fingerprint).exists())


def no_longer_than(stage: str, others: list[str], lengths: dict[str, float], idle_ranks: int) -> list[str]:
    """One for each idle rank, so that whoever asked only for `stage` waits little longer."""
    fitting = [name for name in others if lengths[name] <= SLACK * lengths[stage]]
    return sorted(fitting, key=lambda name: -lengths[name])[:idle_ranks]


class Outputs:
    """What the stages have made so far. DVC has seen to the inputs of `stage`, the one that it is running."""

    def __init__(self, plans: dict[str, StagePlan], stage: str) -> None:
        self._plans = plans
        self._places: dict[Path, Path | None] = {path: path for path in plans[stage].inputs}

    def places(self, plan: StagePlan) -> Places | None:
        """None unless every input is there as DVC will find it."""
        found = {path: place for path in plan.inputs if (place := self._place(path))}
        return found if found.keys() == set(plan.inputs) else None

    def is_due(self, plan: StagePlan) -> bool:
        return (fingerprint := self._fingerprint(plan)) is not None and is_new(plan, fingerprint)

    def waits_only_for(self, plan: StagePlan, coming: set[Path]) -> bool:
        lacking = {path for path in plan.inputs if not self._place(path)}
        return bool(lacking) and lacking <= coming

    def is_in_place(self, plan: StagePlan) -> bool:
        fingerprint = self._fingerprint(plan)
        if not fingerprint or not _receipt(fingerprint).exists():
            return False
        return _receipt(fingerprint).read_text() == _output_hash(plan)

    def _fingerprint(self, plan: StagePlan) -> str | None:
        return None if (places := self.places(plan)) is None else fingerprint_of(plan, places)

    def _place(self, path: Path) -> Path | None:
        if path not in self._places:
            makers = [maker for maker in self._plans.values() if maker.out.is_relative_to(path)]
            if path.is_relative_to(workspace.PACKS) or all(map(self.is_in_place, makers)):
                self._places[path] = path
            else:
                fingerprint = makers[0].out == path and self._fingerprint(makers[0])
                waiting = waiting_output(fingerprint) if fingerprint else None
                self._places[path] = waiting if waiting and waiting.exists() else None
        return self._places[path]


def _receipt(fingerprint: str) -> Path:
    return workspace.state_folder("done") / fingerprint


def _output_hash(plan: StagePlan) -> str:
    """A card stands for its weights."""
    return files_hash([plan.out], leave_out=".safetensors")
