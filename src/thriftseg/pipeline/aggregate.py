"""Writes results/, and puts the best model into MLflow's registry."""

import json
from pathlib import Path

from thriftseg.data.bands import visible
from thriftseg.data.index import LABELLED_INDEX, LabelledIndex, Notes
from thriftseg.pipeline.eta import read_plans
from thriftseg.pipeline.job import Job
from thriftseg.report.results import StudyResults, write_results
from thriftseg.report.study import RunFolders
from thriftseg.runtime import workspace
from thriftseg.runtime.files import replacing, text_hash
from thriftseg.studies.plans import AggregatePlan, FinetunePlan

TERMINAL_FILE = "table.txt"


def run(plan: AggregatePlan, job: Job) -> None:
    index = LabelledIndex.read(LABELLED_INDEX)
    test = index.held_out("test")

    def int8_trial(trained: Path, variant: str) -> Path | None:
        from thriftseg.pipeline import hand_over  # brings torch

        (training,) = (each for each in read_plans(job.context).values() if each.out == trained)
        assert isinstance(training, FinetunePlan)
        return hand_over.int8_trial(training, variant)

    study = StudyResults(
        title=plan.title,
        runs=[RunFolders(trained, workspace.scored(trained)) for trained in plan.trainings],
        pretrainings=plan.pretrainings,
        baseline=plan.baseline,
        deselected=plan.deselected,
        notes=Notes.read(workspace.NOTES).notes,
        digests={image.name: image.digest for image in index.images},
        rounds_file=workspace.state_folder("rounds") / text_hash(job.context.experiment, job.context.source),
        remarks=plan.remarks,
        length_settings=plan.length_settings,
        classes=index.classes,
        settings=plan.shown_settings,
        test_sample=lambda number: (visible(test[number, 0]["image"]), test[number, 0]["mask"]),
        int8_trial=int8_trial if plan.int8 else None,
    )
    plan.out.mkdir(exist_ok=True)
    table = write_results(study, plan.out) + f"\n\nOpen {plan.out / 'report.html'}. `thriftseg ui` shows every run."
    with replacing(plan.out / TERMINAL_FILE) as file:
        file.write(f"{table}\n".encode())
    print(table)
    summary = json.loads((plan.out / "summary.json").read_bytes())
    scores = {arm: result["miou"] for arm, result in summary["arms"].items()}
    job.log.metrics({f"mean_test_miou/{arm}": miou for arm, miou in scores.items() if miou is not None})
    job.log.tags({"mlflow.note.content": " ".join(study.notes), "test_set": summary["test_set"]})
    for name in ("report.html", "table.md", "table.csv", "summary.json", "best"):
        job.log.artifact(plan.out / name, name)
    job.log.register("best", f"thriftseg-{job.context.study}-{job.context.profile}")
