"""Colour statistics, from training images alone."""

from thriftseg import workspace
from thriftseg.data.packs import Pack
from thriftseg.data.statistics import colour_statistics
from thriftseg.pipeline.job import Job
from thriftseg.plan.stages import NormalizePlan


def run(plan: NormalizePlan, job: Job) -> None:
    # The pool alone, so that labelling another image reruns no pre-training.
    colours = colour_statistics(Pack(workspace.PACKS / "pool/train"))
    colours.write(plan.out)
    for moment, values in colours.model_dump().items():
        job.journal.metrics({f"{moment}/{name}": v for name, v in zip(("red", "green", "blue"), values, strict=True)})
