"""Reads a study's score records into arms, keeping of each record only what the report needs."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

from thriftseg.errors import ThriftsegError
from thriftseg.formats.int8 import CHECK_FILE, INT8_FOLDER, Int8Check
from thriftseg.formats.scores import (
    COST_FILE,
    HISTORY_FILE,
    SCORES_FOLDER,
    Cost,
    History,
    Score,
    SplitCounts,
    class_iou,
    measure_name,
)
from thriftseg.report.intervals import (
    Estimate,
    Measurement,
    mean_over_seeds,
    measure,
    paired_difference,
    summed_by_group,
)
from thriftseg.report.optimism import optimism
from thriftseg.report.study import RunFolders, StudyResults

Factors = dict[str, str | int]
LEAST_LEARNT = 0.05
"""Of the way from a trivial score to a perfect one."""


@dataclass(frozen=True)
class Run:
    folders: RunFolders
    seed: int
    val_miou: float
    test: Measurement
    counts: NDArray[np.int64]
    """Of the test images, by name."""
    history: History
    cost: Cost

    @property
    def class_iou(self) -> NDArray[np.float64]:
        return class_iou(self.counts.sum(0))


@dataclass(frozen=True)
class ArmResult:
    name: str
    factors: Factors
    variant: str
    """`plain`, or `crf` for another arm's models with post-processing."""
    budget: int
    runs: list[Run]

    @property
    def crf(self) -> bool:
        return self.variant == "crf"

    @property
    def by_seed(self) -> dict[int, Measurement]:
        return {run.seed: run.test for run in self.runs}

    @property
    def deviation(self) -> float | None:
        return stdev(run.test.value for run in self.runs) if len(self.runs) > 1 else None

    @property
    def val_miou(self) -> float:
        return fmean(run.val_miou for run in self.runs)

    @property
    def best_run(self) -> Run:
        """Folds say nothing of one seed's final model that they don't say of another's."""
        return self.runs[0] if self.runs[0].test.out_of_fold else max(self.runs, key=lambda run: run.val_miou)

    def class_iou(self) -> list[float | None]:
        """Each class's mean over the seeds that score it; None if none does."""
        means = np.ma.masked_invalid([run.class_iou for run in self.runs]).mean(axis=0)
        return list(means.tolist())

    def curve(self, key: str) -> list[tuple[int, float]]:
        """The mean over seeds at each step."""
        values: dict[int, list[float]] = {}
        for run in self.runs:
            for step, value in run.history.curves.get(key, []):
                values.setdefault(step, []).append(value)
        return [(step, fmean(values[step])) for step in sorted(values)]


@dataclass(frozen=True)
class Int8Copy:
    folder: Path
    check: Int8Check
    test: Measurement | None


@dataclass(frozen=True)
class Comparison:
    """Arms that were scored on the same images."""

    arms: list[ArmResult]
    baseline: ArmResult | None
    test_names: list[str]
    group_of: NDArray[np.int64]
    """Each test image's, in the order of their names."""
    sparse_val: bool
    sparse_test: bool
    split_hash: str
    test_set: str
    in_truth: NDArray[np.bool_]
    """Which classes the test masks hold."""
    folds: int
    """With folds, val and test are the same out-of-fold scores."""
    optimism: float = 0.0
    int8: Int8Copy | None = None

    @property
    def uses_int8(self) -> bool:
        return bool(self.int8 and self.int8.check.passed)

    @property
    def expected(self) -> Estimate:
        """What the best model should score on new images, as `predict` will run it."""
        if not self.folds:
            return mean_over_seeds([(self.int8 and self.int8.test) or self.ranked[0].best_run.test])
        # Not between seeds: a few say too little, and their share lies in the widening.
        runs = [run.test for run in self.ranked[0].runs]
        loss = self.optimism - (self.int8.check.change if self.int8 and self.uses_int8 else 0)
        value, without_each = fmean(run.value for run in runs), np.mean([run.without_each for run in runs], axis=0)
        return mean_over_seeds([replace(runs[0], value=max(value - loss, 0), without_each=without_each - loss)])

    @property
    def split_name(self) -> str:
        return "out-of-fold" if self.folds else "test"

    @property
    def groups(self) -> int:
        return len(set(self.group_of.tolist()))

    @property
    def images(self) -> int:
        return len(self.test_names)

    @property
    def val_measure(self) -> str:
        return measure_name(self.sparse_val)

    @property
    def test_measure(self) -> str:
        return measure_name(self.sparse_test)

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for arm in self.arms for run in arm.runs})

    @property
    def ranked(self) -> list[ArmResult]:
        """The candidates, best on validation first. Smaller budgets are points on a curve, and not among them.

        Ties keep the display order, so post-processing has to earn its place.
        """
        most = max(arm.budget for arm in self.arms)
        return sorted((arm for arm in self.arms if arm.budget == most), key=lambda arm: -arm.val_miou)

    def miou(self, arm: ArmResult) -> Estimate:
        return mean_over_seeds([run.test for run in arm.runs])

    def difference(self, arm: ArmResult, other: ArmResult | None) -> Estimate | None:
        """None on sparse labels too: they can't show which model draws the better outlines."""
        if other is None or other is arm or self.sparse_test:
            return None
        found = paired_difference(arm.by_seed, other.by_seed)
        return found and replace(found, telling=not (self.has_hardly_learnt(arm) and self.has_hardly_learnt(other)))

    @property
    def trivial_miou(self) -> float:
        """Of predicting the commonest class everywhere."""
        true = self.arms[0].runs[0].counts[:, 1].sum(0)
        return float(true.max() / max(true.sum() * np.count_nonzero(true), 1))

    def has_hardly_learnt(self, arm: ArmResult) -> bool:
        return fmean(run.test.value for run in arm.runs) - self.trivial_miou < LEAST_LEARNT * (1 - self.trivial_miou)


def read_arms(study: StudyResults) -> Comparison:
    if not study.runs:
        raise ThriftsegError("There is nothing to report: select at least one arm and one seed.")
    first_path = study.runs[0].scored / SCORES_FOLDER / "plain.json"
    first = Score.read(first_path)
    true_pixels = _test_counts(first, first_path, study)[:, 1]
    groups = np.array(first.test.groups)[np.argsort(first.test.names, kind="stable")]
    arms: dict[str, ArmResult] = {}
    for folders in study.runs:
        history, cost = History.read(folders.trained / HISTORY_FILE), Cost.read(folders.scored / COST_FILE)
        for variant in ("plain", "crf"):
            path = folders.scored / SCORES_FOLDER / f"{variant}.json"
            if variant == "crf" and not path.exists():
                continue
            score = Score.read(path)
            if score.split_hash != first.split_hash or sorted(score.test.names) != sorted(first.test.names):
                raise ThriftsegError(
                    f"{path} and {first_path} were scored on different images or masks, so they can't be compared. "
                    "Run `dvc repro` to bring both up to date."
                )
            arm = arms.setdefault(score.arm, ArmResult(score.arm, score.factors, variant, score.budget, []))
            if score.seed in arm.by_seed or (arm.variant, arm.factors) != (variant, score.factors):
                raise ThriftsegError(f"{path}: another result is also named {score.arm!r}. Give each arm its own name.")
            counts = _test_counts(score, path, study)
            test = measure(counts, groups, out_of_fold=score.folds > 0)
            arm.runs.append(Run(folders, score.seed, score.val.miou(), test, counts, history, cost))
    for arm in arms.values():
        arm.runs.sort(key=lambda run: run.seed)
    baseline = arms.get(study.baseline or "")
    comparison = Comparison(
        arms=list(arms.values()),
        baseline=baseline,
        test_names=first.test.names,
        group_of=groups,
        sparse_val=first.val.sparse,
        sparse_test=first.test.sparse,
        split_hash=first.split_hash,
        test_set=first.test_set,
        in_truth=true_pixels.sum(0) > 0,
        folds=first.folds,
    )
    if comparison.folds:
        candidates = [[summed_by_group(run.counts, groups) for run in arm.runs] for arm in comparison.ranked]
        comparison = replace(comparison, optimism=optimism(candidates))
    best = comparison.ranked[0]
    if not (trial := study.int8_trial and study.int8_trial(best.best_run.folders.trained, best.variant)):
        return comparison
    check = Int8Check.read(trial / CHECK_FILE)
    in_int8 = measure(_by_name(check.test), groups) if check.test else None
    return replace(comparison, int8=Int8Copy(trial / INT8_FOLDER, check, in_int8))


def _test_counts(score: Score, path: Path, study: StudyResults) -> NDArray[np.int64]:
    if score.classes != [label.name for label in study.classes]:
        raise ThriftsegError(f"{path}: its classes are not the study's. Run `dvc repro` to bring it up to date.")
    for name, split in (("val", score.val), ("test", score.test)):
        shapes = {tuple(map(len, image)) for image in split.counts}
        if shapes != {(len(score.classes),) * 3} or not len(split.counts) == len(split.groups) == len(split.names):
            raise ThriftsegError(f"{path}: {name} needs at least one image, and counts for each image and class.")
    return _by_name(score.test)


def _by_name(split: SplitCounts) -> NDArray[np.int64]:
    """So that records pair up image by image."""
    return split.array()[np.argsort(split.names, kind="stable")]
