"""95% intervals for an mIoU, or a difference of two, that allow for both the test images and the seeds.

A few seeds are too few to resample, so their share is Student's t. The images' share is a bootstrap. The two
half-widths add in quadrature, which errs on the wide side whichever of them dominates.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from thriftseg.scores import mean_iou

RESAMPLES = 1000


@dataclass(frozen=True)
class Measurement:
    """One seed's figure on the test split, and on each resample of its images."""

    value: float
    resampled: NDArray[np.float64]

    def __sub__(self, other: "Measurement") -> "Measurement":
        return Measurement(self.value - other.value, self.resampled - other.resampled)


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


class Bootstrap:
    """Draws the resamples once, so that every model is scored on the same ones and differences are paired."""

    def __init__(self, images: int, resamples: int = RESAMPLES) -> None:
        self.images = images
        draws = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), size=resamples)
        self._times_drawn = draws.astype(np.float64)

    def measure(self, counts: NDArray[np.int64]) -> Measurement:
        """From (images, 3, classes) counts. Each resample's mIoU comes from its summed counts, as the real one does."""
        totals = self._times_drawn @ counts.reshape(self.images, -1).astype(np.float64)
        return Measurement(float(mean_iou(counts.sum(0))), mean_iou(totals.reshape(-1, *counts.shape[1:])))

    def estimate(self, seeds: list[Measurement], lowest: float = 0.0) -> Estimate:
        """The mean over seeds, with an interval inside `lowest`..1. With one seed it covers the images alone."""
        values = np.array([seed.value for seed in seeds])
        mean = float(values.mean())
        if self.images == 1:
            return Estimate(mean, lowest, 1.0, len(seeds))
        from_images = _half_width(np.mean([seed.resampled for seed in seeds], axis=0).var() * self.images, self.images)
        from_seeds = _half_width(values.var(), len(values)) if len(values) > 1 else 0.0
        reach = float(np.hypot(from_images, from_seeds))
        return Estimate(mean, max(mean - reach, lowest), min(mean + reach, 1.0), len(seeds))

    def difference(self, first: dict[int, Measurement], second: dict[int, Measurement]) -> Estimate | None:
        """`first` minus `second`, seed by seed; None if they have no seed in common."""
        pairs = [first[seed] - second[seed] for seed in sorted(first.keys() & second.keys())]
        return self.estimate(pairs, lowest=-1.0) if pairs else None


def _half_width(population_variance: float, count: int) -> float:
    """Student's interval for the mean of `count` values."""
    return float(stdtrit(count - 1, 0.975) * np.sqrt(population_variance / (count - 1)))
