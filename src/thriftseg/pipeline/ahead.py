"""Trainings that run ahead of their own stage, beside the present one or right after it.

DVC runs one stage at a time. So a training that runs ahead leaves its output under its fingerprint, and its stage, when
DVC reaches it, only moves that into place. One that DVC never reaches with the same fingerprint is never used.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from thriftseg.formats.card import CARD_FILE
from thriftseg.pipeline.job import files_hash, fingerprint_of
from thriftseg.runtime import workspace
from thriftseg.runtime.files import remove_unused, replacing_folder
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


@contextmanager
def making(plan: StagePlan) -> Iterator[Path]:
    """Yields the folder to fill. Another experiment that is at the same training is waited for."""
    fingerprint = fingerprint_of(plan)
    with FileLock(f"{_receipt(fingerprint)}.lock"), replacing_folder(waiting_output(fingerprint)) as out:
        yield out


def due(stage: str, plans: dict[str, StagePlan], trainings: list[str]) -> list[str]:
    """Those of the trainings that have never run, and whose inputs are as DVC will find them."""
    remove_unused(workspace.state_folder("ahead"))

    def is_new(plan: StagePlan) -> bool:
        fingerprint = fingerprint_of(plan)
        pulled = any(fingerprint in card.read_text(encoding="utf-8") for card in plan.out.rglob(CARD_FILE))
        return not (pulled or _receipt(fingerprint).exists() or waiting_output(fingerprint).exists())

    outputs = _Outputs(plans, plans[stage].inputs)
    return [name for name in trainings if name != stage and outputs.are_ready_for(plans[name]) and is_new(plans[name])]


def pending(plans: dict[str, StagePlan], trainings: list[str]) -> list[str]:
    """Those that this run has yet to train or restore."""
    outputs = _Outputs(plans, [])
    return [name for name in trainings if not outputs.is_in_place(plans[name])]


def no_longer_than(stage: str, others: list[str], lengths: dict[str, float], idle_ranks: int) -> list[str]:
    """One for each idle rank, so that whoever asked only for `stage` waits little longer."""
    fitting = [name for name in others if lengths[name] <= SLACK * lengths[stage]]
    return sorted(fitting, key=lambda name: -lengths[name])[:idle_ranks]


class _Outputs:
    def __init__(self, plans: dict[str, StagePlan], current: list[Path]) -> None:
        self._plans, self._is_current = plans.values(), dict.fromkeys(current, True)

    def are_ready_for(self, plan: StagePlan) -> bool:
        for path in plan.inputs:
            if path not in self._is_current:
                makers = (maker for maker in self._plans if maker.out.is_relative_to(path))
                self._is_current[path] = path.is_relative_to(workspace.PACKS) or all(map(self.is_in_place, makers))
        return all(self._is_current[path] for path in plan.inputs)

    def is_in_place(self, plan: StagePlan) -> bool:
        receipt = _receipt(fingerprint_of(plan))
        return self.are_ready_for(plan) and receipt.exists() and receipt.read_text() == _output_hash(plan)


def _receipt(fingerprint: str) -> Path:
    return workspace.state_folder("done") / fingerprint


def _output_hash(plan: StagePlan) -> str:
    """A card stands for its weights."""
    return files_hash([plan.out], leave_out=".safetensors")
