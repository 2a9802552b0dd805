"""Colour statistics, from training images alone."""

from thriftseg.data.index import pool
from thriftseg.data.statistics import colour_statistics
from thriftseg.pipeline.job import Job
from thriftseg.studies.plans import NormalizePlan


def run(plan: NormalizePlan, job: Job) -> None:
    # The pool alone, so that labelling another image reruns no pre-training.
    colours = colour_statistics(pool("train"))
    colours.write(plan.out)
    for moment, values in colours.model_dump().items():
        job.log.metrics({f"{moment}/band {band}": value for band, value in enumerate(values, 1)})
