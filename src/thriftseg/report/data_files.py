"""The report for programs: JSON and CSV. None of it holds a time, so the same scores give the same bytes."""

import csv
import io
import json
from collections.abc import Sequence

import numpy as np

from thriftseg.formats.scores import measure_key
from thriftseg.formats.spreadsheet import as_text
from thriftseg.report import errors, wording
from thriftseg.report.arms import ArmResult, Comparison
from thriftseg.report.factors import CONTRASTS, gains
from thriftseg.report.intervals import Estimate
from thriftseg.report.study import StudyResults

SUMMARY_FORMAT = 2
TEST_SET_MARK = 6
"""Characters of the test set's hash."""


def summary_json(study: StudyResults, comparison: Comparison) -> str:
    best, *others = comparison.ranked
    runner_up = {"arm": others[0].name, "lead": _difference(comparison.difference(best, others[0]))} if others else None
    own = comparison.expected
    return _json(
        {
            "format": SUMMARY_FORMAT,
            "title": study.title,
            "notes": study.notes,
            "remarks": wording.remarks(study, comparison),
            "verdict": " ".join(wording.verdict(study, comparison)),
            "best": {
                "arm": best.name,
                "seed": best.best_run.seed,
                "crf": best.crf,
                "labels": best.best_run.cost.labels,
            },
            "int8": comparison.uses_int8,
            "expected": None if comparison.sparse_test else {"miou": own.mean, "interval": [own.low, own.high]},
            "runner_up": runner_up,
            "baseline": comparison.baseline.name if comparison.baseline else None,
            "deselected": study.deselected,
            "split_hash": comparison.split_hash,
            "test_set": comparison.test_set,
            "folds": comparison.folds,
            "test_images": comparison.images,
            "test_groups": comparison.groups,
            "classes": [label.name for label in study.classes],
            "areas": {
                label.name: {"true": true, "error": error, "bias": bias.mean, "bias_interval": [bias.low, bias.high]}
                for label, (true, error, bias) in zip(study.classes, errors.areas(comparison), strict=False)
            },
            "worst_images": [image._asdict() for image in errors.worst(comparison)],
            "arms": {arm.name: _arm(arm, study, comparison) for arm in comparison.arms},
            "gains": {
                contrast: [
                    {"arm": gain.arm.name, "over": gain.over.name, "difference": _difference(gain.estimate)}
                    for gain in gains(comparison, contrast)
                ]
                for contrast in CONTRASTS
            },
        }
    )


def _arm(arm: ArmResult, study: StudyResults, comparison: Comparison) -> dict[str, object]:
    miou = comparison.miou(arm)
    test = {
        "miou": miou.mean,
        "std": arm.deviation,
        "runs": [run.test.value for run in arm.runs],
        "interval": [miou.low, miou.high],
        "class_iou": arm.class_iou(),
    }
    val = {"val_miou": arm.val_miou, "val_runs": [run.val_miou for run in arm.runs]}
    return {
        **(dict.fromkeys(test) | {measure_key(True): miou.mean} if comparison.sparse_test else test),
        **(dict.fromkeys(val) | {f"val_{measure_key(True)}": arm.val_miou} if comparison.sparse_val else val),
        "seeds": [run.seed for run in arm.runs],
        "difference": _difference(comparison.difference(arm, comparison.baseline)),
        "factors": arm.factors,
        "parameters": arm.runs[0].cost.parameters,
        "left_out": [[study.classes[i].name for i in np.flatnonzero(np.isnan(run.class_iou))] for run in arm.runs],
    }


def _difference(estimate: Estimate | None) -> dict[str, object] | None:
    if estimate is None:
        return None
    interval = [estimate.low, estimate.high]
    return {"mean": estimate.mean, "interval": interval, "outcome": estimate.outcome, "paired_seeds": estimate.seeds}


def metrics_json(study: StudyResults, comparison: Comparison) -> str:
    """DVC subtracts any two values of one name, so each name says which test set it was measured on."""
    mark = f"@{comparison.test_set[:TEST_SET_MARK]}" + f"-{measure_key(True)}" * comparison.sparse_test
    scores = {arm.name + mark: round(comparison.miou(arm).mean, 4) for arm in comparison.arms}
    # DVC sorts its columns, and the tilde puts the long one last.
    return _json(scores | ({"~notes": " ".join(study.notes)} if study.notes else {}))


def table_csv(study: StudyResults, comparison: Comparison) -> str:
    seeds = comparison.seeds
    factors = list(dict.fromkeys(factor for arm in comparison.arms for factor in arm.factors))
    header = ["arm", *factors, measure_key(comparison.sparse_test), "std", *(f"seed_{seed}" for seed in seeds)]
    header += ["low", "high", f"val_{measure_key(comparison.sparse_val)}", "baseline"]
    header += ["difference", "difference_low", "difference_high", "reading", "parameters", "test_set"]
    rows = []
    for arm in comparison.arms:
        miou, by_seed, baseline = comparison.miou(arm), arm.by_seed, comparison.baseline
        row: list[object] = [arm.name, *map(arm.factors.get, factors), miou.mean, arm.deviation]
        row += [by_seed[seed].value if seed in by_seed else None for seed in seeds]
        row += [None, None] if comparison.sparse_test else [miou.low, miou.high]
        row += [arm.val_miou, baseline.name if baseline else None]
        gain = comparison.difference(arm, baseline)
        row += [gain.mean, gain.low, gain.high, wording.reading(gain)] if gain else [None] * 4
        rows.append([*row, arm.runs[0].cost.parameters, comparison.test_set])
    return _csv(header, rows, study.notes)


def curves_csv(study: StudyResults, comparison: Comparison) -> str:
    key = measure_key(comparison.sparse_val)
    rows = [(arm.name, *point) for arm in comparison.arms if not arm.crf for point in arm.curve(f"val/{key}")]
    if comparison.sparse_val:  # `dvc plots` needs its column, even if empty
        return _csv(["arm", "step", f"val_{key}", "val_miou"], [(*row, None) for row in rows], study.notes)
    return _csv(["arm", "step", "val_miou"], rows, study.notes)


def _json(content: object) -> str:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _csv(header: list[str], rows: Sequence[Sequence[object]], notes: list[str]) -> str:
    """The notes go on every row, so that they survive sorting and filtering."""
    if notes:
        header, rows = [*header, "notes"], [[*row, " ".join(notes)] for row in rows]
    text = io.StringIO()
    csv.writer(text).writerows(
        [as_text(round(cell, 6) if isinstance(cell, float) else cell) for cell in row] for row in [header, *rows]
    )
    return text.getvalue()
