"""What a fine-tuning leaves for the report, and the one definition of mIoU."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from thriftseg.formats.records import Record

# A fine-tuning's folder.
MODEL_FOLDER = "model"
HISTORY_FILE = "history.json"
SECONDS_FILE = "seconds.txt"
# The folder of its scores.
SCORES_FOLDER = "scores"
"""A `Score` for each way of using the model: `plain.json`, and `crf.json` with post-processing."""
PREDICTIONS_FOLDER = "predictions"
"""`<plain or crf>/<index in the test split>.png`: class numbers for a few test images, at reduced size."""
WORST_FOLDER = "worst"
"""Beside those, the same for the model's `worst_images`."""
WORST_SHOWN = 5
COST_FILE = "cost.json"
HELD_OUT_FILE = "held-out.json"


def fold_file(trained: Path, fold: int) -> Path:
    """The tensors in which a fold's model differs from the one in `MODEL_FOLDER`."""
    return trained / "folds" / f"{fold}.safetensors"


def pixel_counts(truth: NDArray[np.uint8], prediction: NDArray[np.uint8], classes: int) -> NDArray[np.int64]:
    """(3, classes): the pixels that are right, true and predicted. Truth that is no class counts nowhere."""
    pairs = truth.ravel().astype(np.uint16) * np.uint16(256) + prediction.ravel()
    confusion = np.bincount(pairs, minlength=256 * 256).reshape(256, 256)[:classes, :classes]
    return np.stack([confusion.diagonal(), confusion.sum(1), confusion.sum(0)])


def class_iou(counts: NDArray) -> NDArray[np.float64]:
    """(..., 3, classes) counts to (..., classes); NaN for a class in neither truth nor prediction."""
    right, true, predicted = np.moveaxis(counts, -2, 0)
    with np.errstate(invalid="ignore"):
        return right / (true + predicted - right)


def mean_iou(counts: NDArray) -> NDArray[np.float64]:
    iou = class_iou(counts)
    return np.nansum(iou, axis=-1) / np.maximum(np.isfinite(iou).sum(axis=-1), 1)


def worst_images(counts: NDArray) -> list[int]:
    """Of (images, 3, classes) counts, those without which the mIoU would rise most."""
    rises = mean_iou(counts.sum(0) - counts) - mean_iou(counts.sum(0))
    return [image for image in np.argsort(-rises, kind="stable")[:WORST_SHOWN].tolist() if rises[image] > 0]


def measure_key(sparse: bool) -> str:
    """What a score is called in files and curves. Scribbles lie where classes are easy, so theirs is no mIoU."""
    return "drawn_pixel_score" if sparse else "miou"


def measure_name(sparse: bool) -> str:
    return "score on drawn pixels" if sparse else "mIoU"


class SplitCounts(Record):
    names: list[str]
    counts: list[list[list[int]]]
    """`pixel_counts` of each image."""
    groups: list[int]
    """A number for each image, which frames of one video or slices of one patient share."""
    sparse: bool
    """Whether the labels are scribbles or clicks."""

    def array(self) -> NDArray[np.int64]:
        return np.array(self.counts, dtype=np.int64)

    def miou(self) -> float:
        return float(mean_iou(self.array().sum(0)))


class Score(Record):
    format: Literal[2] = 2
    arm: str
    factors: dict[str, str | int]
    """What the study varies, such as `encoder`, `supervision`, `postprocessing` or `labels`."""
    seed: int
    budget: int = 100
    """The percentage of the training labels that the model had."""
    test_set: str
    """Equal between scores that were taken on the same test images and masks, in any study."""
    split_hash: str
    """Equal between scores that were taken on the same val and test images and masks."""
    classes: list[str]
    val: SplitCounts
    test: SplitCounts
    folds: int = 0
    """With folds, val and test are the same: each image, scored by the model that it did not teach."""

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if stored.get("format") != 1:
            return stored
        budget = re.search(r"-(\d+)%$", stored["arm"])
        splits = {
            split: stored[split] | {"groups": list(range(len(stored[split]["names"]))), "sparse": False}
            for split in ("val", "test")
        }
        return stored | splits | {"format": 2, "budget": budget[1] if budget else 100, "test_set": stored["split_hash"]}


class HeldOutScores(Record):
    """Lies in `results/best`, so that two results can be compared without their data."""

    format: Literal[1] = 1
    classes: list[str]
    out_of_fold: bool
    seeds: dict[int, SplitCounts]
    """The winning arm's. Images are named by the start of their pixels' SHA-256."""


class History(Record):
    """A training's curves: each metric's (step, value) points."""

    curves: dict[str, list[tuple[int, float]]]
    best_step: int


class Cost(Record):
    """Kept apart from the scores, because times differ between identical runs."""

    labels: int | None = None
    """The labelled images that the model was trained on. Release 0.1.0 did not record them."""
    parameters: int
    training_seconds: float
    seconds_per_image: float
    device: str
