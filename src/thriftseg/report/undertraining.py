"""Finds the arms whose scores say more about a short schedule than about their method."""

from thriftseg.formats.scores import measure_key
from thriftseg.report.arms import ArmResult, Comparison
from thriftseg.report.study import StudyResults
from thriftseg.runtime.phrases import some_of

LATE = 2 / 3
LATE_SHARE, LEAST_RISE = 0.1, 0.01
"""Of all that it has gained, and outright: a rise in the last third of a training, when the rate is low already."""


def is_still_climbing(comparison: Comparison, arm: ArmResult) -> bool:
    curve = arm.curve(f"val/{measure_key(comparison.sparse_val)}")
    earlier = [value for step, value in curve if step <= LATE * curve[-1][0] + 1]
    if len(earlier) < 2 or curve[-1][1] < max(value for _, value in curve):
        return False
    return curve[-1][1] - max(earlier) > max(LEAST_RISE, LATE_SHARE * (curve[-1][1] - comparison.trivial_miou))


def warnings(study: StudyResults, comparison: Comparison) -> list[str]:
    arms = [arm for arm in comparison.ranked if not arm.crf]
    unlearnt = [arm for arm in arms if comparison.has_hardly_learnt(arm)]
    climbing = [arm for arm in arms if not comparison.has_hardly_learnt(arm) and is_still_climbing(comparison, arm)]
    findings = {
        f"Hardly better than predicting the commonest class everywhere, which scores {comparison.trivial_miou:.3f}: "
        "{}. Such scores rank nothing.": unlearnt,
        "Still climbing at the last step, so the order may change with longer training: {}.": climbing,
    }
    return [
        finding.format(some_of([arm.name for arm in found], 12)) + _advice(study, found)
        for finding, found in findings.items()
        if found
    ]


def _advice(study: StudyResults, arms: list[ArmResult]) -> str:
    settings = dict.fromkeys(study.length_settings[arm.name] for arm in arms if arm.name in study.length_settings)
    return f" Raise {' and '.join(settings)}." if settings else ""
