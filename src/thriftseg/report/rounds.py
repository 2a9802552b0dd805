"""A study's rounds of labelling, and what twice the labels are likely to buy."""

import numpy as np

from thriftseg.formats.records import Record
from thriftseg.report.arms import Comparison
from thriftseg.report.factors import label_series
from thriftseg.report.intervals import Estimate
from thriftseg.report.study import StudyResults
from thriftseg.runtime.files import replacing

LEAST_GROWTH = 1.3
"""Between the fewest and the most labels, for a slope to be worth extending."""


class Rounds(Record):
    by_labels: dict[int, Estimate] = {}


def read_rounds(study: StudyResults) -> dict[int, Estimate]:
    file = study.rounds_file
    return dict(sorted(Rounds.read(file).by_labels.items())) if file and file.exists() else {}


def record(study: StudyResults, comparison: Comparison) -> None:
    if study.rounds_file and not comparison.sparse_test and (labels := comparison.ranked[0].best_run.cost.labels):
        rounds = Rounds(by_labels=read_rounds(study) | {labels: comparison.expected})
        with replacing(study.rounds_file, shared=True) as file:
            file.write(rounds.model_dump_json().encode())


def doubling(study: StudyResults, comparison: Comparison) -> str | None:
    """From label budgets, which share their test images, or else from the rounds. The error is taken as a power law."""
    series = [] if comparison.sparse_test else list(label_series(comparison.arms).values())
    longest = max(series, key=lambda arms: (len(arms), max(arm.val_miou for arm in arms.values())), default={})
    points = {labels: comparison.miou(arm) for labels, arm in longest.items()}
    points, source = (points, "the smaller budgets") if len(points) > 1 else (read_rounds(study), "the earlier rounds")
    if not points or max(points) < LEAST_GROWTH * min(points):
        return None
    errors = np.array([max(1 - estimate.mean, 1e-3) for estimate in points.values()])
    slope = min(np.polyfit(np.log2(list(points)), np.log2(errors), 1)[0], 0)
    gain = (1 - comparison.expected.mean) * (1 - 2**slope)
    finding = f"may add about {gain:.2f} to the mIoU" if gain >= 0.005 else "are unlikely to add much"
    return f"Going by {source}, twice the labels {finding}. That is a rough extension of the curve, with no interval."
