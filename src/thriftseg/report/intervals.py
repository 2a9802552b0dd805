"""95% intervals for an mIoU, or a difference of two, that allow for both the test images and the seeds.

A few seeds are too few to resample, so their share is Student's t. The images' share is a jackknife over their
groups: a bootstrap comes out too narrow when a class is in only a few images. The two half-widths add in quadrature,
which errs on the wide side.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from thriftseg.formats.scores import mean_iou

FOLD_WIDENING = 1.25
"""Out-of-fold scores are not independent, since each image teaches the other folds' models (Bates et al. 2023)."""


@dataclass(frozen=True)
class Measurement:
    """One seed's figure on the test split, and with each group of images left out in turn."""

    value: float
    without_each: NDArray[np.float64]
    effective_groups: float
    """Kish's: a few large groups among small ones count as fewer."""
    out_of_fold: bool = False

    def __sub__(self, other: "Measurement") -> "Measurement":
        return replace(self, value=self.value - other.value, without_each=self.without_each - other.without_each)


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    seeds: int
    telling: bool = True
    """False for a difference between two models that have hardly learnt."""

    @property
    def outcome(self) -> Literal["better", "worse", "unclear"]:
        """What a difference shows."""
        if not self.telling:
            return "unclear"
        return "better" if self.low > 0 else "worse" if self.high < 0 else "unclear"


def measure(
    counts: NDArray[np.int64], groups: NDArray[np.int64] | None = None, out_of_fold: bool = False
) -> Measurement:
    """From (images, 3, classes) counts and each image's group. Every mIoU comes from counts summed over images."""
    groups = np.arange(len(counts)) if groups is None else groups
    totals, sizes = counts.sum(0), np.unique(groups, return_counts=True)[1]
    without_each = mean_iou(totals - summed_by_group(counts, groups))
    return Measurement(float(mean_iou(totals)), without_each, _effective(sizes), out_of_fold)


def summed_by_group(counts: NDArray[np.int64], groups: NDArray[np.int64]) -> NDArray[np.int64]:
    names, which = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), *counts.shape[1:]), np.int64)
    np.add.at(sums, which, counts)
    return sums


def mean_over_seeds(seeds: list[Measurement], lowest: float = 0.0) -> Estimate:
    """With an interval inside `lowest`..1. With one seed the interval covers the images alone."""
    values = np.array([seed.value for seed in seeds])
    without_each = np.mean([seed.without_each for seed in seeds], axis=0)
    mean, groups = float(values.mean()), len(without_each)
    if groups == 1:
        return Estimate(mean, lowest, 1.0, len(seeds))
    pseudo_values = groups * mean - (groups - 1) * without_each
    of_seeds = _half_width(values, len(values)) if len(seeds) > 1 else 0.0
    of_images = _half_width(pseudo_values, seeds[0].effective_groups) * (FOLD_WIDENING if seeds[0].out_of_fold else 1)
    reach = float(np.hypot(of_images, of_seeds))
    return Estimate(mean, max(mean - reach, lowest), min(mean + reach, 1.0), len(seeds))


def mean_over_images(values: NDArray[np.float64], groups: NDArray[np.int64]) -> Estimate:
    """Of a figure between -1 and 1 that each image has."""
    _, which, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    without_each = (values.sum() - np.bincount(which, values)) / np.maximum(len(values) - sizes, 1)
    return mean_over_seeds([Measurement(float(values.mean()), without_each, _effective(sizes))], lowest=-1.0)


def _effective(sizes: NDArray[np.int64]) -> float:
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def paired_difference(first: dict[int, Measurement], second: dict[int, Measurement]) -> Estimate | None:
    """`first` minus `second`, seed by seed; None if they have no seed in common."""
    pairs = [first[seed] - second[seed] for seed in sorted(first.keys() & second.keys())]
    return mean_over_seeds(pairs, lowest=-1.0) if pairs else None


def _half_width(values: NDArray[np.float64], effective: float) -> float:
    """Of Student's interval for their mean."""
    return float(stdtrit(max(effective - 1, 1), 0.975) * values.std(ddof=1) / np.sqrt(len(values)))
