"""Validates params.yaml and writes one small file for each stage."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from thriftseg import workspace
from thriftseg.files import text_hash
from thriftseg.plan.code import code_hash, package_hash
from thriftseg.plan.params import read_params
from thriftseg.plan.stages import CONTEXT_FILE, Context, Skip, StagePlan
from thriftseg.plan.study import Study
from thriftseg.template import is_checkout
from thriftseg.tracking.describe import flat_params
from thriftseg.tracking.journal import recording
from thriftseg.tracking.relocation import follow_moved_artifacts
from thriftseg.tracking.store import setup_lock


def write_plans(study: Study) -> dict[str, StagePlan]:
    plans = {
        name: plan
        if isinstance(plan, Skip)
        else plan.model_copy(update={"code": code_hash(f"thriftseg.pipeline.{plan.kind}")})
        for name, plan in study.stages().items()
    }
    for name, plan in plans.items():
        plan.write(workspace.PLANS / f"{name}.json")
    generated = study.data.source == "demo"
    Context(
        study=study.study,
        profile=study.profile,
        experiment=f"{study.study}, {study.profile}" + " (generated images)" * generated,
        source=study.data.source,
        stages={name: plan.kind for name, plan in plans.items() if not isinstance(plan, Skip)},
    ).write(workspace.PLANS / CONTEXT_FILE)
    if not workspace.KEPT_SPLITS.exists():  # `split` depends on it
        workspace.KEPT_SPLITS.write_text("image,split\n")
    return plans


def main() -> None:
    with suppress(sqlite3.Error), setup_lock():  # a store that fails never stops a study, and the courier reports it
        follow_moved_artifacts()
    study = read_params(Path("params.yaml"))
    plans = write_plans(study)
    (workspace.PLANS / "smoke.txt").write_text(package_hash() if is_checkout(Path.cwd()) else "")
    # Only a changed plan is worth a run.
    fingerprint = text_hash([plan.model_dump_json() for plan in plans.values()])
    last = workspace.state_folder("plans") / study.study
    if not last.exists() or last.read_text() != fingerprint:
        context = Context.read(workspace.PLANS / CONTEXT_FILE)
        with recording(fingerprint, context, "plan", flat_params(study), wait=False) as journal:
            journal.metrics({"stages": len(context.stages)})
        last.write_text(fingerprint)
