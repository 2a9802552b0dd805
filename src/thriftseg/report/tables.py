"""The report's tables, as text cells that the terminal, Markdown and the page each lay out."""

import math
from dataclasses import dataclass, field
from statistics import fmean

from thriftseg.report import errors, wording
from thriftseg.report.arms import ArmResult, Comparison
from thriftseg.report.factors import gains, grouped, label_series, varies
from thriftseg.report.intervals import Estimate
from thriftseg.report.savings import savings
from thriftseg.report.study import StudyResults
from thriftseg.report.wording import MISSING, score
from thriftseg.runtime.console import duration


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    estimates: list[Estimate | None] = field(default_factory=list)
    """One a row, for the page to draw."""
    differences: bool = False


def score_table(comparison: Comparison) -> Table:
    seeds, estimates = comparison.seeds, [comparison.miou(arm) for arm in comparison.arms]
    rows = [
        [
            arm.name,
            score(estimate.mean),
            score(arm.deviation),
            *(score(arm.by_seed[seed].value if seed in arm.by_seed else None) for seed in seeds),
            score(arm.val_miou),
            f"{score(estimate.low)} to {score(estimate.high)}",
        ]
        for arm, estimate in zip(comparison.arms, estimates, strict=True)
    ]
    title = f"{comparison.split_name.capitalize()} {comparison.test_measure}"
    caption = f"The mean and sample deviation over seeds. Val is the mean validation {comparison.val_measure}."
    header = ["Arm", "Mean", "Deviation", *(f"Seed {seed}" for seed in seeds), "Val", "95% interval"]
    if comparison.folds:
        caption = "Each image is scored by a model that it did not teach. The mean and sample deviation over seeds."
        header, *rows = ([*row[:-2], row[-1]] for row in (header, *rows))
    if comparison.sparse_test:
        return Table(title, caption, header[:-1], [row[:-1] for row in rows])
    return Table(title, caption, header, rows, [*estimates])


def _difference_table(title: str, subject: str, named: list[tuple[str, Estimate | None]]) -> Table:
    return Table(
        title,
        "In mIoU, paired by seed and by image. Where the interval includes zero, the study can't tell.",
        [subject, "Difference (95% interval)", "Reading"],
        [[name, wording.gain(estimate), wording.reading(estimate)] for name, estimate in named],
        [estimate for _, estimate in named],
        differences=True,
    )


def baseline_table(comparison: Comparison) -> Table | None:
    baseline = comparison.baseline
    named = [(arm.name, comparison.difference(arm, baseline)) for arm in comparison.arms if arm is not baseline]
    if not baseline or not named or comparison.sparse_test:
        return None
    return _difference_table(f"Difference from {baseline.name}", "Arm", named)


def gain_table(comparison: Comparison, contrast: str, title: str) -> Table | None:
    found = gains(comparison, contrast)
    return _difference_table(title, "Setting", [(gain.setting, gain.estimate) for gain in found]) if found else None


def supervision_table(comparison: Comparison) -> Table | None:
    """The weak-label paper's layout: encoders by supervision, without and with post-processing."""
    groups = grouped(comparison.arms, "supervision", "postprocessing")
    arms = [arm for group in groups.values() for arm in group]
    if not (varies(arms, "supervision") or varies(arms, "postprocessing")):
        return None
    columns = list(dict.fromkeys(arm.factors["supervision"] for arm in arms))
    steps = [step for step in ("none", "crf") if any(arm.factors["postprocessing"] == step for arm in arms)]
    rows = []
    for name, group in groups.items():
        cells = {(arm.factors["supervision"], arm.factors["postprocessing"]): arm for arm in group}
        rows.append([name, *(" / ".join(_mean(comparison, cells.get((c, s))) for s in steps) for c in columns)])
    layout = " / ".join("with" if step == "crf" else "without" for step in steps)
    return Table(
        "Encoders and supervision",
        f"Mean {comparison.split_name} mIoU, {layout} post-processing.",
        ["Encoder", *map(str, columns)],
        rows,
    )


def labels_table(comparison: Comparison) -> Table | None:
    series = label_series(comparison.arms)
    budgets = sorted({budget for arms in series.values() for budget in arms})
    rows = [[name, *(_mean(comparison, arms.get(budget)) for budget in budgets)] for name, arms in series.items()]
    header = ["Model", *(f"{budget:,}" for budget in budgets)]
    caption = f"Mean {comparison.split_name} mIoU for each number of labelled images."
    return Table("mIoU by labels", caption, header, rows) if rows else None


def savings_table(comparison: Comparison) -> Table | None:
    if not (found := savings(comparison)) or not comparison.baseline:
        return None

    def count(labels: float, least: int, most: int) -> str:
        return f"over {most:,}" if math.isinf(labels) else f"{round(labels):,}" if labels else f"under {least:,}"

    rows = [
        [arm.name, f"{labels:,}", wording.gain(gain), "{} ({} to {})".format(*(count(n, *run_with) for n in matched))]
        for arm, labels, gain, matched, run_with in found
    ]
    name = comparison.baseline.name
    caption = (
        f"The gain in mIoU over {name} with as many labels, and how many labels {name} needs for the same mIoU, "
        "read off its curve. Both have 95% intervals."
    )
    return Table("Labels saved", caption, ["Arm", "Its labels", "Gain", f"Labels that {name} needs"], rows)


def area_table(study: StudyResults, comparison: Comparison) -> Table | None:
    rows = [
        [label.name, f"{100 * true:.2f}", f"{100 * error:.2f}", "{:+.2f} ({:+.2f} to {:+.2f})".format(*_points(bias))]
        for label, (true, error, bias) in zip(study.classes, errors.areas(comparison), strict=False)
    ]
    caption = (
        f"For {comparison.ranked[0].name}, in percent of an image, as means over the images. The error is how far the "
        "predicted area lies from the true one, either way. The bias is above zero where the model predicts too much."
    )
    return (
        Table("Area of each class", caption, ["Class", "True area", "Error", "Bias (95% interval)"], rows)
        if rows
        else None
    )


def _points(estimate: Estimate) -> list[float]:
    return [round(100 * value, 2) + 0.0 for value in (estimate.mean, estimate.low, estimate.high)]  # never -0.00


def _mean(comparison: Comparison, arm: ArmResult | None) -> str:
    return score(comparison.miou(arm).mean) if arm else MISSING


def factor_tables(comparison: Comparison) -> list[Table]:
    """The tables that this study's factors allow."""
    if comparison.sparse_test:
        return []
    tables = [
        supervision_table(comparison),
        gain_table(comparison, "full_masks", "The gap that weak labels leave: full over pce"),
        gain_table(comparison, "crf_loss", "Gain from the CRF loss: pce_crf over pce"),
        gain_table(comparison, "postprocessing", "Gain from CRF post-processing"),
        labels_table(comparison),
        savings_table(comparison),
    ]
    return [table for table in tables if table]


def cost_table(comparison: Comparison) -> Table:
    rows = [
        [
            arm.name,
            wording.size(arm),
            wording.speed(arm),
            duration(fmean(run.cost.training_seconds for run in arm.runs)),
            wording.devices(arm),
        ]
        for arm in comparison.arms
        if not arm.crf
    ]
    return Table(
        "Size and speed",
        "Means over seeds. Times leave out pre-training and post-processing.",
        ["Arm", "Parameters", "Time an image", "Training", "Device"],
        rows,
    )
