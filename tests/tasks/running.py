from thriftseg.pipeline.execution import execute
from thriftseg.plan.stages import Context
from thriftseg.training.batches import collate


def run_stage(plan):
    execute("stage", plan, Context(study="", profile="", experiment="", source="", stages={}), wait=False)
    return plan.out


def first_batch(samples, size=4):
    return collate([samples[number, number] for number in range(size)])
