"""95% intervals for an mIoU, or a difference of two, that allow for both the test images and the seeds.

A few seeds are too few to resample, so their share is Student's t. The images' share is a jackknife over their
groups: a bootstrap comes out too narrow when a class is in only a few images. The two half-widths add in quadrature,
which errs on the wide side.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from thriftseg.formats.scores import mean_iou


@dataclass(frozen=True)
class Measurement:
    """One seed's figure on the test split, and with each group of images left out in turn."""

    value: float
    without_each: NDArray[np.float64]
    effective_groups: float
    """Kish's: a few large groups among small ones count as fewer."""

    def __sub__(self, other: "Measurement") -> "Measurement":
        return Measurement(self.value - other.value, self.without_each - other.without_each, self.effective_groups)


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    seeds: int

    @property
    def outcome(self) -> Literal["better", "worse", "unclear"]:
        """What a difference shows."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "unclear"


def measure(counts: NDArray[np.int64], groups: NDArray[np.int64] | None = None) -> Measurement:
    """From (images, 3, classes) counts and each image's group. Every mIoU comes from counts summed over images."""
    _, which, sizes = np.unique(
        np.arange(len(counts)) if groups is None else groups, return_inverse=True, return_counts=True
    )
    by_group, totals = np.zeros((len(sizes), *counts.shape[1:]), np.int64), counts.sum(0)
    np.add.at(by_group, which, counts)
    return Measurement(float(mean_iou(totals)), mean_iou(totals - by_group), sizes.sum() ** 2 / (sizes**2).sum())


def mean_over_seeds(seeds: list[Measurement], lowest: float = 0.0) -> Estimate:
    """With an interval inside `lowest`..1. With one seed the interval covers the images alone."""
    values = np.array([seed.value for seed in seeds])
    without_each = np.mean([seed.without_each for seed in seeds], axis=0)
    mean, groups = float(values.mean()), len(without_each)
    if groups == 1:
        return Estimate(mean, lowest, 1.0, len(seeds))
    pseudo_values = groups * mean - (groups - 1) * without_each
    of_seeds = _half_width(values, len(values)) if len(seeds) > 1 else 0.0
    reach = float(np.hypot(_half_width(pseudo_values, seeds[0].effective_groups), of_seeds))
    return Estimate(mean, max(mean - reach, lowest), min(mean + reach, 1.0), len(seeds))


def paired_difference(first: dict[int, Measurement], second: dict[int, Measurement]) -> Estimate | None:
    """`first` minus `second`, seed by seed; None if they have no seed in common."""
    pairs = [first[seed] - second[seed] for seed in sorted(first.keys() & second.keys())]
    return mean_over_seeds(pairs, lowest=-1.0) if pairs else None


def _half_width(values: NDArray[np.float64], effective: float) -> float:
    """Of Student's interval for their mean."""
    return float(stdtrit(max(effective - 1, 1), 0.975) * values.std(ddof=1) / np.sqrt(len(values)))
