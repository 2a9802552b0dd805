"""Runs a stage's plan, under torchrun if it trains, and in an MLflow run."""

import os
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from thriftseg import workspace
from thriftseg.console import say
from thriftseg.files import file_hash, text_hash
from thriftseg.pipeline.job import Job
from thriftseg.plan.stages import CONTEXT_FILE, Context, StagePlan
from thriftseg.tracking.describe import flat_params
from thriftseg.tracking.journal import Journal, recording
from thriftseg.training.launch import is_launched, launch, local_ranks

TRAININGS = ("pretrain", "finetune")


def execute_or_launch(kind: str, plan_file: Path) -> None:
    if kind in TRAININGS and not is_launched() and (ranks := local_ranks()):
        sys.exit(launch(ranks, sys.argv))
    (plan_type,) = (plan_type for plan_type in StagePlan.__subclasses__() if plan_type.kind == kind)
    # The quick stages before the trainings leave their runs to the next courier.
    wait = kind in (*TRAININGS, "aggregate")
    execute(plan_file.stem, plan_type.read(plan_file), Context.read(plan_file.with_name(CONTEXT_FILE)), wait=wait)


def execute(stage: str, plan: StagePlan, context: Context, *, wait: bool) -> None:
    fingerprint = _fingerprint(plan)
    first_rank = os.environ.get("RANK", "0") == "0"
    if first_rank:
        _announce(stage, context)
    tracked = recording(fingerprint, context, stage, flat_params(plan), wait=wait)
    with tracked if first_rank else nullcontext(Journal()) as journal:
        journal.tags({"stage": plan.kind})
        import_module(f"thriftseg.pipeline.{plan.kind}").run(plan, Job(stage, fingerprint, context, journal))


def _announce(stage: str, context: Context) -> None:
    """DVC chooses the order and skips what is cached, so stages count themselves, in a folder that `plan` empties."""
    started = workspace.PLANS / "started"
    started.mkdir(parents=True, exist_ok=True)
    (started / stage).touch()
    say(f"Stage {len(list(started.iterdir()))} of at most {len(context.stages)}: {stage}")


def _fingerprint(plan: StagePlan) -> str:
    """Of the settings, the code and the data. A pack's index stands for its pixels."""
    files = [file for path in plan.inputs() for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    hashes = [(str(file), file_hash(file)) for file in files if file.is_file() and file.suffix != ".bin"]
    return text_hash(plan.model_dump_json(), hashes)
