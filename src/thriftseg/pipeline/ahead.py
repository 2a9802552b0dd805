"""Trainings that run ahead of their own stage, on ranks that the present one leaves idle.

DVC runs one stage at a time. So a training that runs ahead leaves its output under its fingerprint, and its stage, when
DVC reaches it, only moves that into place. One that DVC never reaches with the same fingerprint is never used.
"""

import shutil
import time
from functools import cache
from pathlib import Path

from thriftseg.formats.card import CARD_FILE
from thriftseg.pipeline.job import files_hash, fingerprint_of
from thriftseg.runtime import workspace
from thriftseg.studies.plans import StagePlan

KEPT_SECONDS = 7 * 24 * 3600
SLACK = 1.25
"""A rank takes on work until it has this many times the present training's."""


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


def due(stage: str, plans: dict[str, StagePlan], trainings: list[str]) -> list[str]:
    """Those of the trainings that have never run, and whose inputs are as DVC will find them."""
    for folder in workspace.state_folder("ahead").iterdir():
        if time.time() - folder.stat().st_mtime > KEPT_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)

    @cache
    def is_current(path: Path) -> bool:
        if path in plans[stage].inputs or path.is_relative_to(workspace.PACKS):
            return True
        return all(map(is_in_place, (plan for plan in plans.values() if plan.out.is_relative_to(path))))

    def is_in_place(plan: StagePlan) -> bool:
        receipt = _receipt(fingerprint_of(plan))
        return all(map(is_current, plan.inputs)) and receipt.exists() and receipt.read_text() == _output_hash(plan)

    def is_new(plan: StagePlan) -> bool:
        fingerprint = fingerprint_of(plan)
        pulled = any(fingerprint in card.read_text(encoding="utf-8") for card in plan.out.rglob(CARD_FILE))
        return not (pulled or _receipt(fingerprint).exists() or waiting_output(fingerprint).exists())

    return [
        name for name in trainings if name != stage and all(map(is_current, plans[name].inputs)) and is_new(plans[name])
    ]


def deal(stage: str, lengths: dict[str, float], ranks: int) -> list[list[str]]:
    """Each rank's trainings, longest first. None ends much after `stage`, which may be all that the user asked for."""
    hands = [[stage], *([] for _ in range(ranks - 1))]
    for name in sorted(lengths.keys() - {stage}, key=lambda name: (-lengths[name], name)):
        hand = min(hands, key=lambda hand: sum(lengths[held] for held in hand))
        if sum(lengths[held] for held in [*hand, name]) <= SLACK * lengths[stage] and hand is not hands[0]:
            hand.append(name)
    return hands


def _receipt(fingerprint: str) -> Path:
    return workspace.state_folder("done") / fingerprint


def _output_hash(plan: StagePlan) -> str:
    """A card stands for its weights."""
    return files_hash([plan.out], leave_out=".safetensors")
