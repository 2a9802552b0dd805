"""Finds what a study's factors allow: gains from changing one factor, and series along the number of labels."""

from dataclasses import dataclass

from thriftseg.report.arms import ArmResult, Comparison
from thriftseg.report.intervals import Estimate

CONTRASTS = {
    "full_masks": ("supervision", "pce", "full"),
    "crf_loss": ("supervision", "pce", "pce_crf"),
    "postprocessing": ("postprocessing", "none", "crf"),
}


@dataclass(frozen=True)
class Gain:
    setting: str
    """The factors that the two arms share."""
    arm: ArmResult
    over: ArmResult
    estimate: Estimate


def gains(comparison: Comparison, contrast: str) -> list[Gain]:
    factor, before, after = CONTRASTS[contrast]
    return [
        Gain(setting(comparison.arms, arm, factor) or arm.name, arm, over, estimate)
        for arm in comparison.arms
        if arm.factors.get(factor) == after
        for over in comparison.arms
        if over.factors == arm.factors | {factor: before} and (estimate := comparison.difference(arm, over))
    ]


def varies(arms: list[ArmResult], factor: str) -> bool:
    return len({arm.factors[factor] for arm in arms if factor in arm.factors}) > 1


def setting(arms: list[ArmResult], arm: ArmResult, *without: str) -> str:
    """An arm's first factor, and those others that vary in the study, in words."""
    words = []
    for place, (factor, value) in enumerate(arm.factors.items()):
        if factor in without or (place and not varies(arms, factor)):
            continue
        if factor == "postprocessing":
            words += ["post-processed"] if value == "crf" else []
        else:
            words.append(f"{value} labels" if factor == "labels" else str(value))
    return ", ".join(words)


def grouped(arms: list[ArmResult], *across: str) -> dict[str, list[ArmResult]]:
    """The arms that have the factors `across`, by what else they share."""
    groups: dict[str, list[ArmResult]] = {}
    for arm in arms:
        if arm.factors.keys() >= set(across):
            groups.setdefault(setting(arms, arm, *across) or "all", []).append(arm)
    return groups


def label_series(arms: list[ArmResult]) -> dict[str, dict[int, ArmResult]]:
    """Each model's arms by rising number of labels; empty unless the number varies."""
    if not varies(arms, "labels"):
        return {}
    return {
        name: dict(sorted({int(arm.factors["labels"]): arm for arm in group}.items()))
        for name, group in grouped(arms, "labels").items()
    }
