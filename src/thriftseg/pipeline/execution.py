"""Runs a stage's plan, under torchrun if it trains, and in an MLflow run."""

import os
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from thriftseg.files import file_hash, text_hash
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.overview import announce
from thriftseg.plan.stages import CONTEXT_FILE, Context, StagePlan, read_plan
from thriftseg.tracking.describe import flat_params
from thriftseg.tracking.journal import Journal, recording
from thriftseg.training.launch import is_launched, launch, local_ranks

TRAININGS = ("pretrain", "finetune")


def execute_or_launch(kind: str, plan_file: Path) -> None:
    if kind in TRAININGS and not is_launched() and (ranks := local_ranks()):
        sys.exit(launch(ranks, sys.argv))
    context = Context.read(plan_file.with_name(CONTEXT_FILE))
    if _is_first_rank():
        announce(plan_file.stem, context, forecast=kind in (*TRAININGS, "teach"))
    # The quick stages before the trainings leave their runs to the next courier.
    wait = kind in (*TRAININGS, "aggregate")
    execute(plan_file.stem, read_plan(kind, plan_file), context, wait=wait)


def execute(stage: str, plan: StagePlan, context: Context, *, wait: bool) -> None:
    fingerprint = _fingerprint(plan)
    tracked = recording(fingerprint, context, stage, flat_params(plan), wait=wait)
    with tracked if _is_first_rank() else nullcontext(Journal()) as journal:
        journal.tags({"stage": plan.kind})
        import_module(f"thriftseg.pipeline.{plan.kind}").run(plan, Job(stage, fingerprint, context, journal))


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _fingerprint(plan: StagePlan) -> str:
    """Of the settings, the code and the data. A pack's index stands for its pixels."""
    files = [file for path in plan.inputs() for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    hashes = [(str(file), file_hash(file)) for file in files if file.is_file() and file.suffix != ".bin"]
    return text_hash(plan.model_dump_json(), hashes)
