"""Writes results/, and puts the best model into MLflow's registry."""

import json

from thriftseg import workspace
from thriftseg.data.packs import LABEL_SET_FILE, LabelSet, Pack
from thriftseg.files import replacing
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.notes import NOTES_FILE, Notes
from thriftseg.plan.stages import AggregatePlan
from thriftseg.report.results import StudyResults, write_results

TERMINAL_FILE = "table.txt"


def run(plan: AggregatePlan, job: Job) -> None:
    images, masks = (Pack(workspace.PACKS / kind / "test") for kind in ("images", "masks"))
    study = StudyResults(
        title=plan.title,
        runs=plan.runs,
        pretrainings=plan.pretrainings,
        baseline=plan.baseline,
        deselected=plan.deselected,
        notes=Notes.read(workspace.PACKS / NOTES_FILE).notes,
        classes=LabelSet.read(workspace.PACKS / "masks" / LABEL_SET_FILE).classes,
        settings=plan.settings,
        test_sample=lambda number: (images[number], masks[number]),
    )
    plan.out.mkdir(exist_ok=True)
    table = write_results(study, plan.out) + f"\n\nOpen {plan.out / 'report.html'}. `thriftseg ui` shows every run."
    with replacing(plan.out / TERMINAL_FILE) as file:
        file.write(f"{table}\n".encode())
    print(table)
    summary = json.loads((plan.out / "summary.json").read_bytes())
    scores = {arm: result["miou"] for arm, result in summary["arms"].items()}
    job.journal.metrics({f"mean_test_miou/{arm}": miou for arm, miou in scores.items() if miou is not None})
    job.journal.tags({"mlflow.note.content": " ".join(study.notes), "test_set": summary["test_set"]})
    for name in ("report.html", "table.md", "table.csv", "summary.json", "best"):
        job.journal.artifact(plan.out / name, name)
    job.journal.register("best", f"thriftseg-{job.context.study}-{job.context.profile}")
