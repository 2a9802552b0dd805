"""What values a data set's mask files hold, and in what shapes: the evidence for what the values mean."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from thriftseg.data.masks import WHITE_16, read_stored_mask, runs_of
from thriftseg.data.sources.undrawn import are_strokes, is_even
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID

MOST_VALUES = 20_000
"""More values than this in one file make it a photo, not a mask with artefacts."""
_MOST_TALLIED = 300
_JPEG_NOISE = 16
SOLID_SHARE = 0.2
"""Of a real region's pixels, at least this share have only their own value around them."""


@dataclass(frozen=True, slots=True)
class MaskFacts:
    shape: tuple[int, ...]
    kind: str
    lossy: bool
    turned: bool
    values: NDArray
    """A row for each common value: as stored, its code, its pixels, and those whose neighbours all share it."""
    wide_rest: int
    """In a mask that holds 255, the pixels deep inside the regions that don't."""
    nodata: int | None
    objects: int
    """How many, if its values count up from 1 and each is one blob; otherwise 0."""
    painted: NDArray
    """The rows of `values` that are not blank."""
    are_strokes: bool
    is_even: bool

    def without_blank(self, first_number: int) -> "MaskFacts":
        """`first_number` is the one that stands for class 0."""
        values = self.painted.copy()
        values[:, :2] -= first_number * (values[:, :2] < VOID) * [self.kind != "colour", self.kind != "palette"]
        return replace(self, values=values, objects=0)


def examine_mask(path: Path) -> MaskFacts:
    mask = read_stored_mask(path)
    pixels = mask.pixels
    run_values, lengths = runs_of(pixels)
    stored, which = np.unique(run_values, return_inverse=True)
    if len(stored) > MOST_VALUES:
        raise ThriftsegError(f"{path}: has {len(stored):,} colours, so it is a photo or an overlay, not a mask")
    interior = _nearly_flat(pixels) if mask.lossy else _interior(pixels)
    inner = np.add.reduceat(interior.ravel(), np.cumsum(lengths) - lengths, dtype=np.int32)
    codes = mask.codes(stored)
    values = np.stack([stored, codes, np.bincount(which, lengths), np.bincount(which, inner)], axis=1).astype(np.int64)
    blank = mask.blank(stored, values[:, 2])
    painted = values[~blank]
    painted[:, 1] = mask.paint_codes(stored[~blank])
    is_mostly_blank = 2 * painted[:, 2].sum() < pixels.size
    strokes = is_mostly_blank and are_strokes(drawn := np.repeat(~blank[which], lengths).reshape(pixels.shape))
    marks = painted[np.lexsort((-painted[:, 2], -painted[:, 3]))[:_MOST_TALLIED]], strokes, strokes and is_even(drawn)
    values = values[np.lexsort((-values[:, 2], -values[:, 3]))[:_MOST_TALLIED]]
    is_255 = (stored if mask.kind == "palette" else codes) == VOID
    wide_rest = 0
    if is_255.any() and len(stored) > 1:
        rest = (pixels != stored[is_255][0]).view(np.uint8)
        brush = np.ones((max(11, min(pixels.shape) // 40),) * 2, np.uint8)
        wide_rest = cv2.countNonZero(cv2.erode(rest, brush))
    counted = stored[(stored > 0) & ((stored != VOID) | (len(stored) > VOID))]
    objects = int(counted.max(initial=0)) if mask.kind != "colour" else 0
    if len(counted) < 0.8 * objects or (objects > 2 and _blobs(interior & (pixels > 0)) > 1.5 * len(counted)):
        objects = 0
    return MaskFacts(pixels.shape, mask.kind, mask.lossy, mask.turned, values, wide_rest, mask.nodata, objects, *marks)


def _blobs(marked: NDArray) -> int:
    return cv2.connectedComponents(marked.view(np.uint8))[0] - 1


def _nearly_flat(pixels: NDArray) -> NDArray:
    """JPEG leaves no small region of exactly one value."""
    channels = pixels.view(np.uint8).reshape(*pixels.shape, -1)
    spread = cv2.morphologyEx(channels, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    return cv2.inRange(spread, (0,) * 4, (_JPEG_NOISE,) * 4).astype(bool)


def _interior(pixels: NDArray) -> NDArray:
    across = pixels[:, 1:] == pixels[:, :-1]
    rows = np.ones(pixels.shape, bool)
    rows[:, 1:] = across
    rows[:, :-1] &= across
    down = (pixels[1:] == pixels[:-1]) & rows[1:] & rows[:-1]
    rows[1:] &= down
    rows[:-1] &= down
    return rows


@dataclass
class Tally:
    """Pixels by code, and how many of them lie inside a region of their own code."""

    pixels: Counter[int] = field(default_factory=Counter)
    inner: Counter[int] = field(default_factory=Counter)

    def add(self, codes: NDArray, values: NDArray) -> None:
        for code, pixels, inner in zip(codes.tolist(), values[:, 2].tolist(), values[:, 3].tolist(), strict=True):
            self.pixels[code] += pixels
            self.inner[code] += inner

    def is_solid(self, code: int) -> bool:
        """False for what anti-aliasing and compression leave along edges."""
        return self.inner[code] >= SOLID_SHARE * self.pixels[code]


@dataclass
class Evidence:
    by_code: Tally = field(default_factory=Tally)
    by_index: Tally = field(default_factory=Tally)
    """With palette files counted by their indices."""
    palette: dict[int, int] = field(default_factory=dict)
    palettes_differ: bool = False
    has_colour_files: bool = False
    greys: set[int] = field(default_factory=set)
    lossy: bool = False
    white_beside_objects: bool = False
    """Some mask holds both its top value and a value other than 0."""
    wide_rest: int = 0
    nodata: set[int] = field(default_factory=set)
    objects: list[int] = field(default_factory=list)
    """Of each mask that isn't blank."""

    def add(self, facts: MaskFacts) -> None:
        values = facts.values
        stored, codes = values[:, 0], values[:, 1]
        self.by_code.add(codes, values)
        self.by_index.add(stored if facts.kind == "palette" else codes, values)
        if facts.kind == "palette":
            for index, code in zip(stored.tolist(), codes.tolist(), strict=True):
                self.palettes_differ |= self.palette.setdefault(index, code) != code
        elif codes.max() > 0xFFFF:
            self.has_colour_files = True
        else:
            self.greys.update(codes.tolist())
        self.lossy |= facts.lossy
        held = set((stored if facts.kind == "palette" else codes).tolist()) - {0}
        self.white_beside_objects |= len(held) > 1 and not held.isdisjoint((VOID, WHITE_16))
        self.wide_rest += facts.wide_rest
        self.nodata |= set() if facts.nodata is None else {facts.nodata}
        self.objects += [facts.objects] * bool(held)

    @property
    def numbers_objects(self) -> bool:
        """Masks of classes would skip the classes that an image lacks, or else all end at the same number."""
        counts = [count for count in self.objects if count]
        most = max(counts, default=0)
        return len(counts) >= 0.9 * len(self.objects) and most >= 5 and len(set(counts)) >= (2 if most > 32 else 4)

    @property
    def indices_count(self) -> bool:
        """Whether palette indices are class numbers. Editors and optimisers give each file a palette of its own."""
        shown_greys = {code for index, code in self.palette.items() if code != index}
        return bool(self.palette) and not (self.palettes_differ or self.has_colour_files or self.greys & shown_greys)

    @property
    def tally(self) -> Tally:
        return self.by_index if self.indices_count else self.by_code

    @property
    def strokes_on_255(self) -> bool:
        """Dots or scribbles, some of them 0, on a field of 255."""
        rest = self.tally.pixels.total() - self.tally.pixels[VOID]
        return 0 in self.tally.pixels and 4 * rest < self.tally.pixels[VOID] and self.wide_rest < 0.1 * rest
