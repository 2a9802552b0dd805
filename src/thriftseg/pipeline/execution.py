"""Runs a stage's plan in an MLflow run, and under torchrun if it runs a network and there are ranks for it."""

import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from thriftseg.pipeline import ahead
from thriftseg.pipeline.eta import announce
from thriftseg.pipeline.job import Job, fingerprint_of
from thriftseg.pipeline.stage import RUN_A_NETWORK, TRAININGS
from thriftseg.runtime.host import is_first_rank
from thriftseg.runtime.workspace import CONTEXT
from thriftseg.studies.plans import StagePlan, read_plan
from thriftseg.tracking.event_log import EventLog, recording
from thriftseg.tracking.run_tags import Context, flat_params
from thriftseg.training.launch import is_launched, launch, local_ranks


def execute_or_launch(kind: str, plan_file: Path) -> None:
    stage, plan, context = plan_file.stem, read_plan(kind, plan_file), Context.read(CONTEXT)
    if kind in TRAININGS and not is_launched() and ahead.collect(plan):
        announce(stage, context, forecast=False)
        return
    ranks = local_ranks() if kind in RUN_A_NETWORK and not is_launched() else 0
    if kind in TRAININGS and (ranks or is_launched()):
        from thriftseg.pipeline import rounds  # brings torch, which the early stages do without

        if ranks:
            sys.exit(launch(rounds.prepare(stage, context, ranks), sys.argv))
        return rounds.train(stage, context, execute)
    if ranks > 1:
        sys.exit(launch(ranks, sys.argv))
    announce(stage, context, forecast=kind in RUN_A_NETWORK)
    # The other stages leave their runs to the next uploader.
    execute(stage, plan, context, wait=kind in (*TRAININGS, "aggregate"))


def execute(
    stage: str, plan: StagePlan, context: Context, *, wait: bool, out: Path | None = None, **placed: bool
) -> None:
    """`out` takes the place of the plan's, for a training that runs ahead. `placed` are fields of the `Job`."""
    fingerprint, leads = fingerprint_of(plan), placed.get("alone") or is_first_rank()
    tracked = recording(fingerprint, context, stage, flat_params(plan), wait=wait)
    with tracked if leads else nullcontext(EventLog()) as log:
        log.tags({"stage": plan.kind})
        job = Job(stage, fingerprint, context, log, **placed)
        import_module(f"thriftseg.pipeline.{plan.kind}").run(plan.model_copy(update={"out": out or plan.out}), job)
    if leads and not out:
        ahead.note_done(plan, fingerprint)
