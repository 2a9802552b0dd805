from thriftseg.pipeline.execution import execute
from thriftseg.runtime import workspace
from thriftseg.studies.plans import ScorePlan
from thriftseg.tracking.run_tags import Context
from thriftseg.training.batches import collate


def run_stage(plan):
    execute("stage", plan, Context(study="", profile="", experiment="", source="", stages={}), wait=False)
    return plan.out


def scores_of(plan, postprocess=False):
    """Trains it, and gives the folder of its scores."""
    if not plan.out.exists():
        run_stage(plan)
    run_stage(ScorePlan(out=workspace.SCORED, trainings=[plan], postprocess=postprocess))
    return workspace.scored(plan.out) / "scores"


def first_batch(samples, size=4):
    return collate([samples[number, number] for number in range(size)])
