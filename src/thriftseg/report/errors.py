"""Where the best model goes wrong: in each class's area, and on which images."""

from typing import NamedTuple

import numpy as np

from thriftseg.formats.scores import worst_images
from thriftseg.report.arms import Comparison
from thriftseg.report.intervals import Estimate, mean_over_images


class Area(NamedTuple):
    """Means over the images, as shares of an image's labelled pixels."""

    true: float
    error: float
    """Whichever its sign."""
    bias: Estimate
    """Predicted minus true."""


class WorstImage(NamedTuple):
    name: str
    wrong: float
    """The share of its labelled pixels."""


def areas(comparison: Comparison) -> list[Area]:
    """For each class. Empty on sparse labels, which have no areas."""
    if comparison.sparse_test:
        return []
    counts = comparison.ranked[0].best_run.counts
    pixels = counts[:, 1].sum(1, keepdims=True)
    labelled = pixels[:, 0] > 0
    true, predicted = (counts[labelled, row] / pixels[labelled] for row in (1, 2))
    return [
        Area(float(share.mean()), float(np.abs(excess).mean()), mean_over_images(excess, comparison.group_of[labelled]))
        for share, excess in zip(true.T, (predicted - true).T, strict=True)
    ]


def worst(comparison: Comparison) -> list[WorstImage]:
    counts, names = comparison.ranked[0].best_run.counts, sorted(comparison.test_names)
    return [
        WorstImage(names[n], float(1 - counts[n, 0].sum() / max(counts[n, 1].sum(), 1))) for n in worst_images(counts)
    ]
