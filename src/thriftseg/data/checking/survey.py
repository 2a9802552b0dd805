"""One pass over a catalog's files: the few facts that later steps need of each, and everything that is wrong."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Catalog, Pixels, Problem, Sample
from thriftseg.data.checking.problems import Blocker, problem_from, stop_on
from thriftseg.data.images import read_image
from thriftseg.data.masks import runs_of
from thriftseg.data.splitting.likeness import signature
from thriftseg.data.threads import map_in_threads
from thriftseg.errors import ThriftsegError
from thriftseg.labels import VOID
from thriftseg.phrases import some_of
from thriftseg.plan.data_settings import DataSettings

SCALES = (0.125, 0.25, 0.35, 0.5, 0.75, 1.0)
_PIXELS_ACROSS = 32
"""How wide regions must be, on average: over two of a foundation encoder's patches, or it can't tell them apart."""
_SHORTEST_SIDE = 160
_SIDE_FOR_SPARSE_MASKS = 384


@dataclass(frozen=True, slots=True)
class Surveyed:
    sample: Sample
    digest: str
    """SHA-256 of the upright pixels, so it is the same whatever the file's name and metadata."""
    height: int
    width: int
    signature: bytes
    class_pixels: tuple[int, ...] = ()
    """Pixels of each class, by class number; empty for an image without a mask."""


@dataclass
class Survey:
    catalog: Catalog
    items: list[Surveyed]
    """The samples that can be used, sorted by name."""
    problems: list[Problem]
    class_runs: NDArray[np.int64]
    """For each class, how many unbroken stretches of it the masks' rows and columns hold."""

    @property
    def labelled(self) -> list[Surveyed]:
        return [item for item in self.items if item.sample.mask]

    @property
    def class_pixels(self) -> list[int]:
        return [sum(column) for column in self._class_columns()]

    @property
    def class_images(self) -> list[int]:
        return [sum(map(bool, column)) for column in self._class_columns()]

    def _class_columns(self) -> Iterator[tuple[int, ...]]:
        """An image that is listed in two splits counts once."""
        counts = {item.sample.name: item.class_pixels for item in self.labelled}
        return zip((0,) * len(self.catalog.classes), *counts.values(), strict=True)

    def require_usable(self) -> None:
        stop_on(self.problems)

    def suggested_scale(self) -> float:
        """The smallest scale at which the masks' regions are still wide enough for the network to draw."""
        labelled, pixels = self.labelled, np.array(self.class_pixels)
        if not pixels.any():
            return 1.0
        short_side = float(np.median([min(item.height, item.width) for item in labelled]))
        if pixels.sum() < 0.2 * sum(item.height * item.width for item in labelled):
            needed = _SIDE_FOR_SPARSE_MASKS / short_side  # dots and scribbles say nothing about shapes
        else:
            present = pixels > 0
            # A mean of inverse widths, so that thin classes count for most, as they do in mIoU.
            thinness = np.mean(self.class_runs[present] / (2 * pixels[present]))
            needed = max(_PIXELS_ACROSS * thinness, _SHORTEST_SIDE / short_side)
        return next((scale for scale in SCALES if scale >= needed), 1.0)


def survey(catalog: Catalog, settings: DataSettings) -> Survey:
    samples = sorted(catalog.samples, key=lambda sample: (sample.name, sample.split or ""))
    found = Survey(catalog, [], list(catalog.problems), np.zeros(len(catalog.classes), np.int64))
    for item, runs, problems in map_in_threads(partial(_examine, len(catalog.classes)), samples, "Reading images"):
        found.problems += problems
        if item:
            found.items.append(item)
            found.class_runs += runs
    if not any(isinstance(problem, Blocker) for problem in found.problems):
        found.problems += _lack_of_labels(found, settings)
    found.problems = list(dict.fromkeys(found.problems))
    if settings.skip_bad_files:
        found.problems = [_skipped(problem) for problem in found.problems]
    return found


def _examine(class_count: int, sample: Sample) -> tuple[Surveyed | None, NDArray | int, list[Problem]]:
    problems = []
    image = mask = None
    mask_file = sample.mask_file or sample.image
    try:
        image = read_image(sample.image)
    except ThriftsegError as error:
        problems.append(problem_from(error, sample.image))
    try:
        mask = sample.mask() if sample.mask else None
    except ThriftsegError as error:
        problems.append(problem_from(error, mask_file))
    class_pixels: tuple[int, ...] = ()
    runs: NDArray | int = 0
    if mask is not None:
        pixels, all_runs = _count_values(mask)
        class_pixels, runs = tuple(pixels[:class_count].tolist()), all_runs[:class_count]
        problems += _unknown_values(pixels, class_count, mask_file)
        if image is not None and mask.shape != image.shape[:2]:
            sizes = f"{mask.shape[1]} x {mask.shape[0]}, but its image {sample.image.name} is"
            problems.append(Problem(str(mask_file), f"the mask's size is {sizes} {image.shape[1]} x {image.shape[0]}"))
    if image is None or problems:
        return None, 0, problems
    digest = hashlib.sha256(str(image.shape).encode())
    digest.update(image.data)
    return (
        Surveyed(sample, digest.hexdigest(), image.shape[0], image.shape[1], signature(image), class_pixels),
        runs,
        [],
    )


def _count_values(mask: Pixels) -> tuple[NDArray, NDArray]:
    """For each value: its pixels, and its runs along rows and columns."""
    values, lengths = runs_of(mask)
    column_runs = np.concatenate([mask[0], mask[1:][mask[1:] != mask[:-1]]])
    pixels = np.bincount(values, lengths, minlength=256).astype(np.int64)
    return pixels, np.bincount(values, minlength=256) + np.bincount(column_runs, minlength=256)


def _unknown_values(pixels: NDArray, class_count: int, file: Path) -> list[Problem]:
    unknown = (np.flatnonzero(pixels[class_count:VOID]) + class_count).tolist()
    message = f"has the stray values {some_of(unknown)}; the classes are 0 to {class_count - 1}, and {VOID} is ignored"
    return [Problem(str(file), message)] if unknown else []


def _lack_of_labels(found: Survey, settings: DataSettings) -> list[Problem]:
    if not found.labelled:
        return [Blocker(settings.source, "no image has a usable mask; docs/data-layouts.md lists the layouts")]
    present = [label.name for label, pixels in zip(found.catalog.classes, found.class_pixels, strict=True) if pixels]
    if not present:
        return [Blocker(settings.source, "every pixel of every mask is ignored; see data.value_255")]
    if len(present) == 1:
        return [Problem(settings.source, f"the masks hold only one class, {present[0]}", stops_run=False)]
    return []


def _skipped(problem: Problem) -> Problem:
    if isinstance(problem, Blocker) or not problem.stops_run:
        return problem
    return replace(problem, message=f"{problem.message} (left out by data.skip_bad_files)", stops_run=False)
