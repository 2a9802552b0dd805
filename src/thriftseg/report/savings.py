"""An arm's gain as labels saved: how many the baseline needs for the same score."""

from typing import NamedTuple

import numpy as np

from thriftseg.report.arms import ArmResult, Comparison
from thriftseg.report.factors import label_series
from thriftseg.report.intervals import Estimate


class Saving(NamedTuple):
    arm: ArmResult
    labels: int
    gain: Estimate
    matched: list[float]
    """The baseline's labels, and the ends of their interval. Infinite or 0 beyond the budgets that it was run with."""
    run_with: tuple[int, int]


def savings(comparison: Comparison) -> list[Saving]:
    """Read off the baseline's curve, which is taken as straight between budgets in the logarithm of the labels."""
    series = list(label_series(comparison.arms).values())
    baseline = next((arms for arms in series if any(arm is comparison.baseline for arm in arms.values())), {})
    if len(baseline) < 2:
        return []
    curve = np.maximum.accumulate([comparison.miou(arm).mean for arm in baseline.values()])
    found = []
    for labels, arm in (point for arms in series if arms is not baseline for point in arms.items()):
        if (gain := comparison.difference(arm, baseline.get(labels))) and gain.telling:
            scores = comparison.miou(baseline[labels]).mean + np.array([gain.mean, gain.low, gain.high])
            matched = np.exp(np.interp(scores, curve, np.log(list(baseline)), left=-np.inf, right=np.inf))
            found.append(Saving(arm, labels, gain, matched.tolist(), (min(baseline), max(baseline))))
    return found
