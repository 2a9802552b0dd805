"""Runs a stage's plan, under torchrun if it trains, and in an MLflow run."""

import os
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from thriftseg.pipeline.eta import announce
from thriftseg.pipeline.job import Job, files_hash
from thriftseg.pipeline.stage import RUN_A_NETWORK, TRAININGS
from thriftseg.runtime.files import text_hash
from thriftseg.runtime.workspace import CONTEXT, KEPT_SPLITS
from thriftseg.studies.plans import StagePlan, read_plan
from thriftseg.tracking.event_log import EventLog, recording
from thriftseg.tracking.run_tags import Context, flat_params
from thriftseg.training.launch import is_launched, launch, local_ranks


def execute_or_launch(kind: str, plan_file: Path) -> None:
    if kind in TRAININGS and not is_launched() and (ranks := local_ranks()):
        sys.exit(launch(ranks, sys.argv))
    context = Context.read(CONTEXT)
    if _is_first_rank():
        announce(plan_file.stem, context, forecast=kind in RUN_A_NETWORK)
    # The other stages leave their runs to the next uploader.
    wait = kind in (*TRAININGS, "aggregate")
    execute(plan_file.stem, read_plan(kind, plan_file), context, wait=wait)


def execute(stage: str, plan: StagePlan, context: Context, *, wait: bool) -> None:
    # Of the settings, the code and the data; splits.csv is left out, since `split` writes it too.
    fingerprint = text_hash(plan.model_dump_json(), files_hash([path for path in plan.inputs if path != KEPT_SPLITS]))
    tracked = recording(fingerprint, context, stage, flat_params(plan), wait=wait)
    with tracked if _is_first_rank() else nullcontext(EventLog()) as log:
        log.tags({"stage": plan.kind})
        import_module(f"thriftseg.pipeline.{plan.kind}").run(plan, Job(stage, fingerprint, context, log))


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"
