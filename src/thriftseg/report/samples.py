"""Test images beside their truth and the leading arms' predictions."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thriftseg.data.overlay import overlay
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.scores import PREDICTIONS_FOLDER, WORST_FOLDER
from thriftseg.report import errors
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
    captions: list[str]
    """One for each row, or none."""


def sample_grid(study: StudyResults, comparison: Comparison) -> Samples | None:
    files = {arm.name: _prediction_files(arm) for arm in comparison.arms}
    ranked = [arm for arm in comparison.ranked if files[arm.name]]
    arms = ranked[:MOST_ARMS]
    arms[-1:] = [arm for arm in ranked[MOST_ARMS:] if arm is comparison.baseline] or arms[-1:]
    indices = sorted(set.intersection(*(set(files[arm.name]) for arm in arms))) if arms else []
    return _grid(study, arms, {index: [files[arm.name][index] for arm in arms] for index in indices[:MOST_IMAGES]})


def worst_grid(study: StudyResults, comparison: Comparison) -> Samples | None:
    best, captions = comparison.ranked[0], {}
    files = _prediction_files(best, WORST_FOLDER)
    for name, wrong in errors.worst(comparison):
        if (index := comparison.test_names.index(name)) in files:
            captions[index] = f"{name}: {wrong:.1%} of its labelled pixels differ"
    grid = _grid(study, [best], {index: [files[index]] for index in captions})
    return grid and replace(grid, captions=list(captions.values()))


def _grid(study: StudyResults, arms: list[ArmResult], predictions: dict[int, list[Path]]) -> Samples | None:
    rows, shown = [], set()
    for index, files in predictions.items():
        pixels, truth = study.test_sample(index)
        height, width = pixels.shape[:2]
        factor = LONG_SIDE / max(height, width)
        size = max(1, round(width * factor)), max(1, round(height * factor))
        image = np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
        masks = [
            np.array(Image.fromarray(mask.astype(np.uint8)).resize(size, Image.Resampling.NEAREST))
            for mask in [truth, *map(_read_mask, files)]
        ]
        shown.update(np.unique(masks).tolist())
        rows.append([_jpeg(image), *(_jpeg(overlay(image, mask, study.classes)) for mask in masks)])
    legend = [label for number, label in enumerate(study.classes) if number in shown]
    return Samples(arms, rows, legend, []) if rows else None


def _prediction_files(arm: ArmResult, part: str = "") -> dict[int, Path]:
    folder = arm.best_run.folders.scored / PREDICTIONS_FOLDER / arm.variant / part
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
