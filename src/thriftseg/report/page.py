"""report.html: one file that needs no network and no script."""

from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from thriftseg.formats.scores import HISTORY_FILE, History
from thriftseg.report import rounds, tables, wording
from thriftseg.report.arms import ArmResult, Comparison
from thriftseg.report.factors import label_series
from thriftseg.report.figures import COLOURS, Chart, Curve, curve_chart, labels_chart
from thriftseg.report.intervals import Estimate
from thriftseg.report.samples import sample_grid, worst_grid
from thriftseg.report.study import StudyResults

TRAINING_CURVES = {
    "val/miou": "Validation mIoU",
    "val/drawn_pixel_score": "Validation score on drawn pixels",
    "train/loss": "Training loss",
    "val/loss": "Validation loss",
}
PRETRAINING_CURVES = {"train/loss": "training loss", "val/loss": "validation loss"}


@dataclass(frozen=True)
class Panel:
    """Charts that share a legend."""

    legend: list[tuple[str, str]]
    charts: list[Chart]


def report_html(study: StudyResults, comparison: Comparison) -> str:
    environment = Environment(
        loader=PackageLoader("thriftseg.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    class_rows = zip(*(arm.class_iou() for arm in comparison.arms), strict=True)
    return environment.get_template("report.html").render(
        study=study,
        comparison=comparison,
        best=comparison.ranked[0],
        wording=wording,
        remarks=wording.remarks(study, comparison),
        axis=_axis,
        scores=tables.score_table(comparison),
        differences=tables.baseline_table(comparison),
        factor_tables=tables.factor_tables(comparison),
        costs=tables.cost_table(comparison),
        areas=tables.area_table(study, comparison),
        worst=worst_grid(study, comparison),
        label_panels=list(_label_panels(comparison)),
        rounds=Panel(_legend(["each round"]), [labels_chart([found])])
        if len(found := rounds.read_rounds(study)) > 1
        else None,
        doubling=rounds.doubling(study, comparison),
        training_panels=list(_training_panels(comparison)),
        pretraining_panel=_pretraining_panel(study),
        class_rows=list(zip(study.classes, class_rows, strict=True)),
        left_out=wording.absent_classes(study, comparison)[0],
        samples=sample_grid(study, comparison),
        settings=list(_flattened(study.settings)),
    )


def _axis(estimates: list[Estimate | None]) -> tuple[float, float]:
    """The start and the length of a scale that holds zero and every interval."""
    ends = [0.0, *(end for estimate in estimates if estimate for end in (estimate.low, estimate.high))]
    return min(ends), max(max(ends) - min(ends), 1e-9)


def _legend(names: list[str]) -> list[tuple[str, str]]:
    return list(zip(names, COLOURS, strict=False))


def _label_panels(comparison: Comparison) -> Iterator[Panel]:
    series = {} if comparison.sparse_test else label_series(comparison.arms)
    for start in range(0, len(series), len(COLOURS)):
        names = list(series)[start : start + len(COLOURS)]
        points = [{budget: comparison.miou(arm) for budget, arm in series[name].items()} for name in names]
        yield Panel(_legend(names), [labels_chart(points)])


def _training_panels(comparison: Comparison) -> Iterator[Panel]:
    for arms in _legible_groups([arm for arm in comparison.arms if not arm.crf]):
        curves: dict[str, list[Curve]] = {
            caption: [arm.curve(key) for arm in arms] for key, caption in TRAINING_CURVES.items()
        }
        if charts := [curve_chart(caption, lines) for caption, lines in curves.items() if any(lines)]:
            yield Panel(_legend([arm.name for arm in arms]), charts)


def _legible_groups(arms: list[ArmResult]) -> list[list[ArmResult]]:
    """At most as many arms a chart as there are colours, keeping an encoder's or a model's arms together."""
    families: dict[object, list[ArmResult]] = {}
    for arm in arms:
        families.setdefault(arm.factors.get("encoder", arm.factors.get("model")), []).append(arm)
    groups: list[list[ArmResult]] = []
    for family in families.values():
        if groups and len(groups[-1]) + len(family) <= len(COLOURS):
            groups[-1] += family
        else:
            groups += [family[start : start + len(COLOURS)] for start in range(0, len(family), len(COLOURS))]
    return groups


def _pretraining_panel(study: StudyResults) -> Panel | None:
    """A chart each, because the methods' losses have different scales."""
    charts = []
    for name, folder in study.pretrainings.items():
        curves = History.read(folder / HISTORY_FILE).curves
        lines: list[Curve] = [curves.get(key, []) for key in PRETRAINING_CURVES]
        if any(lines):
            charts.append(curve_chart(name, lines))
    return Panel(_legend(list(PRETRAINING_CURVES.values())), charts) if charts else None


def _flattened(settings: dict[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
