"""Test images beside their truth and the leading arms' predictions."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thriftseg.data.overlay import overlay
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.scores import PREDICTIONS_FOLDER
from thriftseg.report.arms import ArmResult, Comparison
from thriftseg.report.figures import data_uri
from thriftseg.report.study import StudyResults

MOST_ARMS = 6
MOST_IMAGES = 8
LONG_SIDE = 256


@dataclass(frozen=True)
class Samples:
    arms: list[ArmResult]
    rows: list[list[str]]
    """For each image: itself, its truth, then each arm's prediction."""
    legend: list[LabelClass]
    """The classes that the pictures show."""


def sample_grid(study: StudyResults, comparison: Comparison) -> Samples | None:
    files = {arm.name: _prediction_files(arm) for arm in comparison.arms}
    ranked = [arm for arm in comparison.ranked if files[arm.name]]
    arms = ranked[:MOST_ARMS]
    arms[-1:] = [arm for arm in ranked[MOST_ARMS:] if arm is comparison.baseline] or arms[-1:]
    indices = sorted(set.intersection(*(set(files[arm.name]) for arm in arms))) if arms else []
    rows, shown = [], set()
    for index in indices[:MOST_IMAGES]:
        pixels, truth = study.test_sample(index)
        height, width = pixels.shape[:2]
        factor = LONG_SIDE / max(height, width)
        size = max(1, round(width * factor)), max(1, round(height * factor))
        image = np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
        masks = [
            np.array(Image.fromarray(mask.astype(np.uint8)).resize(size, Image.Resampling.NEAREST))
            for mask in [truth, *(_read_mask(files[arm.name][index]) for arm in arms)]
        ]
        shown.update(np.unique(masks).tolist())
        rows.append([_jpeg(image), *(_jpeg(overlay(image, mask, study.classes)) for mask in masks)])
    legend = [label for number, label in enumerate(study.classes) if number in shown]
    return Samples(arms, rows, legend) if rows else None


def _prediction_files(arm: ArmResult) -> dict[int, Path]:
    folder = arm.best_run.folders.scored / PREDICTIONS_FOLDER / arm.variant
    return {int(path.stem): path for path in folder.glob("*.png") if path.stem.isdecimal()}


def _read_mask(path: Path) -> NDArray[np.uint8]:
    try:
        with Image.open(path) as mask:
            return np.array(mask)
    except OSError as error:
        raise ThriftsegError(f"{path}: not a readable PNG. Run `dvc repro` to restore it.") from error


def _jpeg(pixels: NDArray[np.uint8]) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format="JPEG", quality=85)
    return data_uri(buffer.getvalue(), "image/jpeg")
