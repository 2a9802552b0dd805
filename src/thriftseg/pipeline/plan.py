"""Validates params.yaml and writes one small file for each stage."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from thriftseg.runtime import workspace
from thriftseg.runtime.console import say
from thriftseg.runtime.files import text_hash
from thriftseg.studies.code_hash import code_hash, package_hash
from thriftseg.studies.dvc_file import require_current
from thriftseg.studies.params import PARAMS_FILE, idle_profile_note, read_params
from thriftseg.studies.plans import FinetunePlan, PretrainPlan, Skip, StagePlan
from thriftseg.studies.study import Study
from thriftseg.studies.template import is_checkout
from thriftseg.tracking.event_log import recording
from thriftseg.tracking.relocation import follow_moved_artifacts
from thriftseg.tracking.run_tags import Context, flat_params
from thriftseg.tracking.store import setup_lock


def with_code_hash(plan: StagePlan) -> StagePlan:
    if isinstance(plan, Skip):
        return plan
    roots = [f"thriftseg.pipeline.{plan.kind}.run"]
    if isinstance(plan, PretrainPlan | FinetunePlan):
        roots.append(f"{plan.method.task_module}.TASK")
    # Trainings validate, and teachers label, with the code that predicts; but only scores follow it.
    leave_out = () if plan.kind in ("score", "aggregate") else ("thriftseg.inference.",)
    return plan.model_copy(update={"code": code_hash(*roots, leave_out=leave_out)})


def write_plans(study: Study) -> dict[str, StagePlan]:
    plans = {name: with_code_hash(plan) for name, plan in study.stages().items()}
    for name, plan in plans.items():
        plan.write(workspace.PLANS / f"{name}.json")
    generated = study.data.source == "demo"
    Context(
        study=study.study,
        profile=study.profile,
        experiment=f"{study.study}, {study.profile}" + " (generated images)" * generated,
        source=study.data.source,
        stages={name: plan.kind for name, plan in plans.items() if not isinstance(plan, Skip)},
    ).write(workspace.CONTEXT)
    if not workspace.KEPT_SPLITS.exists():  # `split` depends on it
        workspace.KEPT_SPLITS.write_text("image,split\n")
    return plans


def main() -> None:
    with suppress(sqlite3.Error), setup_lock():  # a store that fails never stops a study, and the uploader reports it
        follow_moved_artifacts()
    study = read_params(PARAMS_FILE)
    require_current(study)
    if note := idle_profile_note(PARAMS_FILE):
        say(note)
    plans = write_plans(study)
    (workspace.PLANS / "smoke.txt").write_text(package_hash() if is_checkout(Path.cwd()) else "")
    # Only a changed plan is worth a run.
    fingerprint = text_hash([plan.model_dump_json() for plan in plans.values()])
    last = workspace.state_folder("plans") / study.study
    if not last.exists() or last.read_text() != fingerprint:
        context = Context.read(workspace.CONTEXT)
        with recording(fingerprint, context, "plan", flat_params(study), wait=False) as log:
            log.metrics({"stages": len(context.stages)})
        last.write_text(fingerprint)
