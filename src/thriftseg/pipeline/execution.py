"""Runs a stage's plan in an MLflow run, and under torchrun if it runs a network and there are ranks for it."""

import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from thriftseg.pipeline import ahead
from thriftseg.pipeline.eta import announce
from thriftseg.pipeline.job import Job, Places, fingerprint_of
from thriftseg.pipeline.stage import RUN_A_NETWORK, TRAININGS
from thriftseg.runtime.host import is_first_rank
from thriftseg.runtime.workspace import CONTEXT
from thriftseg.studies.plans import ScorePlan, StagePlan, read_plan
from thriftseg.tracking.event_log import EventLog, recording
from thriftseg.tracking.run_tags import Context, flat_params
from thriftseg.training.launch import is_launched, launch, local_ranks


def execute_or_launch(kind: str, plan_file: Path) -> None:
    stage, plan, context = plan_file.stem, read_plan(kind, plan_file), Context.read(CONTEXT)
    if kind in (*TRAININGS, "weights") and not is_launched() and ahead.collect(plan):
        announce(stage, context, forecast=False)
        return
    if kind in TRAININGS:
        from thriftseg.pipeline import rounds  # brings torch, which the early stages do without

        return rounds.run(stage, context, execute)
    if not is_launched():
        announce(stage, context, forecast=kind in RUN_A_NETWORK)
        if kind in RUN_A_NETWORK:
            _share_out(plan)
    # The other stages leave their runs to the next uploader.
    execute(stage, plan, context, wait=kind == "aggregate")


def _share_out(plan: StagePlan) -> None:
    """Has ranks do the scoring or the teaching, and exits, unless there would be only one."""
    import torch

    from thriftseg.pipeline.cores import SCORING_BYTES, least_threads

    ranks, threads = local_ranks(), None
    if not ranks:
        cores = torch.get_num_threads()
        ranks = cores // least_threads(cores, SCORING_BYTES)
        ranks = min(ranks, len(plan.trainings)) if isinstance(plan, ScorePlan) else ranks
        threads = cores // ranks
    if ranks > 1:
        sys.exit(launch(ranks, sys.argv, threads))


def execute(
    stage: str,
    plan: StagePlan,
    context: Context,
    *,
    wait: bool,
    out: Path | None = None,
    places: Places | None = None,
    **placed: bool,
) -> None:
    """`out` is where the output waits for its stage. `placed` are fields of the `Job`."""
    fingerprint, leads = fingerprint_of(plan, places), placed.get("alone") or is_first_rank()
    paths = {"out": out or plan.out}
    if places and (start := getattr(plan, "start", None)) in places:
        paths["start"] = places[start]
    tracked = recording(fingerprint, context, stage, flat_params(plan), wait=wait)
    with tracked if leads else nullcontext(EventLog()) as log:
        log.tags({"stage": plan.kind})
        job = Job(stage, fingerprint, context, log, **placed)
        import_module(f"thriftseg.pipeline.{plan.kind}").run(plan.model_copy(update=paths), job)
    if leads and not out:
        ahead.note_done(plan, fingerprint)
