"""One pass over a catalog's files: the few facts that later steps need of each, and everything that is wrong."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.bands import RGB, Channels, channels_of, study_bands, visible
from thriftseg.data.bit_depth import Span, band_ranges, band_spans, common_ranges, span_of, to_eight_bits
from thriftseg.data.catalog import Catalog, LeftOut, Pixels, Problem, Sample
from thriftseg.data.checking.problems import Blocker, problem_from, stop_on
from thriftseg.data.images import MAX_PIXELS, read_stored
from thriftseg.data.masks import is_sparse, runs_of
from thriftseg.data.splitting.near_duplicates import signature
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Bands, ValueRanges
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import some_of
from thriftseg.runtime.threads import map_in_threads
from thriftseg.settings.data import DataSettings

SCALES = (0.125, 0.25, 0.35, 0.5, 0.75, 1.0)
_PIXELS_ACROSS = 32
"""How wide regions must be, on average: over two of a foundation encoder's patches, or it can't tell them apart."""
_SHORTEST_SIDE = 160
_SIDE_FOR_SPARSE_MASKS = 384
NO_LABELS = "no image has a usable mask; see data.images and data.masks"
SMALLEST_SIDE = 8
LONGEST_ASPECT = 100
"""Of an image that is resized to a fixed short side, which makes a thin strip huge."""


@dataclass(frozen=True, slots=True)
class Surveyed:
    sample: Sample = field(hash=False)
    digest: str
    """SHA-256 of the upright pixels, so it is the same whatever the file's name and metadata."""
    height: int
    width: int
    signature: bytes
    class_pixels: tuple[int, ...] = ()
    """Pixels of each class, by class number; empty for an image without a mask."""
    sparse: bool = False
    """The mask holds scribbles or clicks."""
    span: Span | None = None
    """Of the values of an image of more than 8 bits."""
    channels: Channels = RGB
    band_spans: tuple[Span, ...] = ()
    """Of each channel of such an image, unless it is a photo's."""
    georeferenced: bool = False
    picked: bool = False
    """It was labelled because a model found it hard, so it would bias a score."""

    @property
    def short_digest(self) -> str:
        return self.digest[:16]


def classes_in(items: Iterable[Surveyed]) -> set[int]:
    return {label for item in items for label, pixels in enumerate(item.class_pixels) if pixels}


@dataclass
class Survey:
    catalog: Catalog
    items: list[Surveyed]
    """The samples that can be used, sorted by name."""
    problems: list[Problem]
    class_runs: NDArray[np.int64]
    """For each class, how many unbroken stretches of it the masks' rows and columns hold."""
    left_out: list[LeftOut] = field(default_factory=list)
    bands: Bands = field(default_factory=Bands)

    @cached_property
    def value_ranges(self) -> ValueRanges:
        if self.bands.stored == 3:
            return common_ranges(item.span for item in self.items if item.span)
        used = self.bands.used or range(1, self.bands.stored + 1)
        return band_ranges([item.band_spans[number - 1] for number in used] for item in self.items if item.band_spans)

    @property
    def notes(self) -> list[str]:
        ranges, bands = self.value_ranges, self.bands
        named = {"the integer values": ranges.integer, "the floating values": ranges.floating}
        named |= {f"band {n}'s values": ends for n, ends in zip(bands.used or count(1), ranges.by_band, strict=False)}
        spans = ", ".join(f"{name} {ends[0]:g} to {ends[1]:g}" for name, ends in named.items() if ends)
        notes = [f"In images of more than 8 bits, {spans} count as black to white."] * bool(spans)
        if bands != Bands():
            used = f"use bands {some_of(bands.used, 20)}" if bands.used else "use them all"
            notes.append(f"The images have {bands.stored} bands, and the models {used} (see data.bands).")
        elif more := sum(item.channels.bands > 3 for item in self.items):
            notes.append(f"Images whose fourth band is not used: {more:,} (see data.bands).")
        return self.catalog.notes + notes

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
    found.left_out += catalog.left_out
    examine = partial(_examine, len(catalog.classes), settings.scale)
    for item, runs, problems in map_in_threads(examine, samples, "Reading images"):
        found.problems += problems
        if item:
            found.items.append(item)
            found.class_runs += runs
    found.bands = study_bands([item.channels for item in found.items], settings.bands)
    for item in (item for item in found.items if not item.channels.fit(found.bands)):
        message = f"has {item.channels.bands} bands, where most images have {found.bands.stored}; see data.bands"
        found.problems.append(Problem(str(item.sample.image), message))
    found.items = [item for item in found.items if item.channels.fit(found.bands)]
    if not any(isinstance(problem, Blocker) for problem in found.problems):
        found.problems += _lack_of_labels(found, settings)
    found.problems = list(dict.fromkeys(found.problems))
    if settings.skip_bad_files:
        bad = [problem for problem in found.problems if _can_be_skipped(problem)]
        found.left_out += [LeftOut(problem.file, f"data.skip_bad_files: {problem.message}") for problem in bad]
        found.problems = [_skipped(problem) if _can_be_skipped(problem) else problem for problem in found.problems]
    return found


def _examine(
    class_count: int, scale: float | None, sample: Sample
) -> tuple[Surveyed | None, NDArray | int, list[Problem]]:
    problems = []
    image = mask = None
    mask_file = sample.mask_file or sample.image
    try:
        stored = read_stored(sample.image)
        image = stored.chosen()
        problems += _unusable_size(sample.image, image.shape[0], image.shape[1], scale)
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
    # Without a fourth band, which some programs keep and others drop as transparency.
    photo = np.ascontiguousarray(image[..., :3]) if image.shape[2] == 4 else image
    digest = hashlib.sha256(str(photo.shape).encode())
    digest.update(photo.data)
    span = None if image.dtype == np.uint8 else span_of(photo, stored.nodata)
    is_photo = stored.values.shape[2] in (1, 3) and not stored.has_alpha
    spans = band_spans(stored.values, stored.nodata) if span and not is_photo else ()
    mark = signature(visible(to_eight_bits(photo, common_ranges([span])) if span else photo))
    sparse = mask is not None and is_sparse(mask, sum(class_pixels))
    height, width = image.shape[:2]
    facts = class_pixels, sparse, span, channels_of(stored.values, stored.has_alpha), spans, stored.georeferenced
    return Surveyed(sample, digest.hexdigest(), height, width, mark, *facts), runs, []


def _unusable_size(file: Path, height: int, width: int, scale: float | None) -> list[Problem]:
    if min(height, width) < SMALLEST_SIDE:
        cause = f"each side needs at least {SMALLEST_SIDE}"
    elif scale is None and max(height, width) > LONGEST_ASPECT * min(height, width):
        cause = f"above {LONGEST_ASPECT} to 1, a strip must be cut into parts, or trained on in crops with data.scale"
    elif scale and height * width * scale**2 > MAX_PIXELS:
        cause = f"at data.scale {scale:g} it passes the limit of {MAX_PIXELS // 10**6} megapixels"
    else:
        return []
    return [Problem(str(file), f"is {width} x {height} pixels; {cause}")]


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
        return [Blocker(settings.source, NO_LABELS)]
    present = [label.name for label, pixels in zip(found.catalog.classes, found.class_pixels, strict=True) if pixels]
    if not present:
        return [Blocker(settings.source, "every pixel of every mask is ignored; see data.value_255")]
    if len(present) == 1:
        return [Problem(settings.source, f"the masks hold only one class, {present[0]}", stops_run=False)]
    return []


def _can_be_skipped(problem: Problem) -> bool:
    return problem.stops_run and not isinstance(problem, Blocker)


def _skipped(problem: Problem) -> Problem:
    return replace(problem, message=f"{problem.message} (left out by data.skip_bad_files)", stops_run=False)
