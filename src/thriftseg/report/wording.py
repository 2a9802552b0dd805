"""The report's sentences: which arm to use, how sure that is, and what to keep in mind."""

from statistics import fmean

from thriftseg.report import undertraining
from thriftseg.report.arms import ArmResult, Comparison
from thriftseg.report.intervals import Estimate
from thriftseg.report.study import StudyResults
from thriftseg.runtime.phrases import counted, some_of
from thriftseg.runtime.workspace import BEST_FOLDER

MOST_NAMES = 12
MISSING = "\N{EN DASH}"


def score(value: float | None) -> str:
    return MISSING if value is None else f"{value:.3f}"


def gain(estimate: Estimate | None) -> str:
    return f"{estimate.mean:+.3f} ({estimate.low:+.3f} to {estimate.high:+.3f})" if estimate else MISSING


def reading(estimate: Estimate | None) -> str:
    if estimate is None:
        return "no seed in common"
    if estimate.outcome == "unclear":
        return "can't tell" + ": neither has learnt" * (not estimate.telling)
    return estimate.outcome + (" with this seed" if estimate.seeds == 1 else "")


def size(arm: ArmResult) -> str:
    parameters = arm.runs[0].cost.parameters
    return f"{parameters / 1e6:.1f} M" if parameters >= 100_000 else f"{parameters:,}"


def speed(arm: ArmResult) -> str:
    milliseconds = 1000 * fmean(run.cost.seconds_per_image for run in arm.runs)
    return f"{milliseconds:,.{0 if milliseconds >= 10 else 1}f} ms"


def devices(arm: ArmResult) -> str:
    return ", ".join(sorted({run.cost.device for run in arm.runs}))


def verdict(study: StudyResults, comparison: Comparison) -> list[str]:
    """The choice, then its score, how sure it is and where the model lies."""
    choice, *rest = _findings(comparison)
    if all(map(comparison.has_hardly_learnt, comparison.ranked)):
        choice = f"No arm has learnt enough to be used; {comparison.ranked[0].name} ranks first."
    return [choice, *rest, *undertraining.warnings(study, comparison)]


def _findings(comparison: Comparison) -> list[str]:
    best, *others = comparison.ranked
    miou, run = comparison.miou(best), best.best_run
    measure = f"{'out-of-fold' if comparison.folds else 'validation'} {comparison.val_measure}"
    why = f"It has the highest {measure}," if others else f"It is the only choice. Its {measure} is"
    choice = f"Use the {best.name} arm{', and predict with --crf' if best.crf else ''}."
    home = f"{BEST_FOLDER}/ holds its model from seed {run.seed}{', the best on validation' * (len(best.runs) > 1)}"
    if comparison.folds:
        home = f"{BEST_FOLDER}/ holds its model, trained again on all {counted(run.cost.labels or 0, 'labelled image')}"
    if comparison.sparse_test:
        return [
            choice,
            f"{why} {score(best.val_miou)}.",
            "Its mIoU is unknown, since the scored images have only scribbles or clicks, and those lie where the "
            "classes are easy to tell. To measure it, label these images fully: "
            f"{some_of(comparison.test_names, MOST_NAMES)}.",
            f"{home}: {size(best)} parameters.",
        ]
    tested = counted(comparison.images, "image" if comparison.folds else "test image")
    tested += f" in {counted(comparison.groups, 'group')}" * (comparison.groups < comparison.images)
    rivalry = [_certainty(comparison, best, other) for other in others[:1]]
    if comparison.folds:
        return [
            choice,
            f"On new images of this kind, expect an mIoU of {_with_interval(comparison.expected)}.",
            f"{why} {score(best.val_miou)}, on {tested} that were dealt into {comparison.folds} folds."
            + " What to expect allows for its having been chosen on them." * bool(others),
            *rivalry,
            f"{home}: {size(best)} parameters.",
        ]
    return [
        choice,
        f"{why} {score(best.val_miou)}. On {tested} it scores {_with_interval(miou)}.",
        *rivalry,
        f"{home}: test mIoU {score(comparison.expected.mean)}, {size(best)} parameters.",
    ]


def _with_interval(estimate: Estimate) -> str:
    return f"{score(estimate.mean)} (95% interval {score(estimate.low)} to {score(estimate.high)})"


def _certainty(comparison: Comparison, best: ArmResult, runner_up: ArmResult) -> str:
    rival, lead = f"the runner-up, {runner_up.name}", comparison.difference(best, runner_up)
    if lead is None:
        return f"It has no seed in common with {rival}, so the two are not compared."
    figures = f"{lead.mean:+.3f} (95% interval {lead.low:+.3f} to {lead.high:+.3f})"
    if lead.outcome == "unclear":
        return f"This study can't tell it from {rival}: the {comparison.split_name} difference is {figures}."
    if lead.outcome == "worse":
        return f"The choice is in doubt: on the test images it trails {rival}. The difference is {figures}."
    if lead.seeds == 1:
        return f"With this one seed it leads {rival}, by {figures}; another seed may not."
    return f"It is clearly better than {rival}: the {comparison.split_name} difference is {figures}."


def remarks(study: StudyResults, comparison: Comparison) -> list[str]:
    """What the scores leave out."""
    lines = list(study.remarks)
    if (single := [arm.name for arm in comparison.arms if len(arm.runs) == 1]) and not comparison.sparse_test:
        which = "" if len(single) == len(comparison.arms) else f" for {some_of(single, MOST_NAMES)}"
        images = "images" if comparison.folds else "test images"
        lines.append(f"One seed{which}: seed variation is unmeasured, and the intervals cover the {images} alone.")
    if comparison.groups == 1 and not comparison.sparse_test:
        what = (
            "One test image: variation between images"
            if comparison.images == 1
            else "One group: variation between groups"
        )
        lines.append(f"{what} is unmeasured, so the intervals span every value.")
    if int8 := comparison.int8:
        lines.append(
            f"In int8, on {counted(int8.check.images, 'labelled image')}, {1 - int8.check.agreement:.2%} of the pixels "
            f"change their class, and the score by {int8.check.change:+.3f}, so {BEST_FOLDER}/ "
            + ("runs in int8 on a CPU, which its own score allows for." if int8.check.passed else "does not use int8.")
        )
    if study.deselected:
        lines.append(f"Deselected, so not in the table: {', '.join(study.deselected)}.")
    if study.baseline is not None and comparison.baseline is None:
        lines.append(f"The baseline, {study.baseline}, is not among the results, so no arm is compared with it.")
    left_out, only_predicted = absent_classes(study, comparison)
    if left_out:
        lines.append(
            f"Left out of the test score, as in neither truth nor prediction: {some_of(left_out, MOST_NAMES)}."
        )
    if only_predicted:
        lines.append(
            "Not in the test masks, so scored 0 in runs that predict them and left out of the others: "
            f"{some_of(only_predicted, MOST_NAMES)}."
        )
    return lines


def absent_classes(study: StudyResults, comparison: Comparison) -> tuple[list[str], list[str]]:
    """The classes that no test mask holds: those that no run predicts, and those that some run does."""
    scored = zip(*(arm.class_iou() for arm in comparison.arms), strict=True)
    absent = [
        (label.name, any(value is not None for value in values))
        for label, in_truth, values in zip(study.classes, comparison.in_truth, scored, strict=True)
        if not in_truth
    ]
    return [name for name, predicted in absent if not predicted], [name for name, predicted in absent if predicted]
