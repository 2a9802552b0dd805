"""Weak labels as sparse masks: read from files, or simulated from full masks."""

import math
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Pixels, Sample
from thriftseg.data.images import image_size, list_files
from thriftseg.data.masks import read_index_mask
from thriftseg.data.sources.scribblesup import STROKE_WIDTH, draw_stroke, read_scribble_xml, scribble_folders
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID, LabelClass
from thriftseg.settings.data import DataSettings

_SIZEABLE = 0.002
"""A region with less of the image is labelled only if it is its class's largest."""
_SCRIBBLED_SHARE = 0.025
_TURNS = (0.0, -0.25, 0.25, -0.5, 0.5, -0.8, 0.8, -1.2, 1.2)
_MAP_SIDE = 128


def weak_label_reader(
    settings: DataSettings, folder: Path | None, classes: list[LabelClass]
) -> Callable[[Sample], Pixels]:
    """`folder` holds the label files; for `scribblesup` it is where the archives are unpacked."""
    if simulate := _SIMULATORS.get(settings.weak_labels or ""):
        return partial(_simulated, simulate, settings.seed)
    if folder is None or not folder.is_dir():
        raise ThriftsegError(
            f"data.weak_labels: {folder or settings.weak_labels} is not scribbles, clicks, scribblesup or a folder"
        )
    folders = scribble_folders(folder)
    if settings.weak_labels == "scribblesup" and not folders:
        raise ThriftsegError(f"{folder}: ScribbleSup is not unpacked here; run the download stage")
    return _LabelFiles(folder, folders or [folder], [label.name for label in classes])


def weak_label_note(settings: DataSettings) -> str:
    """Empty without weak labels."""
    if settings.weak_labels in _SIMULATORS:
        return (
            f"The {settings.weak_labels} are simulated from the full masks. "
            "They are never on a wrong class, so those of people may score lower."
        )
    if settings.weak_labels == "scribblesup":
        return "The weak labels are ScribbleSup's scribbles (Lin et al. 2016)."
    return f"The weak labels are read from {Path(settings.weak_labels).name}." if settings.weak_labels else ""


class _LabelFiles:
    """Finds each image's file by its stem. Subfolders tell equal stems apart, and no file serves two images."""

    def __init__(self, root: Path, folders: list[Path], class_names: list[str]) -> None:
        self.root, self.class_names = root, class_names
        self.by_stem: dict[str, list[Path]] = {}
        self.owners: dict[Path, Path] = {}
        for path in (path for folder in folders for path in list_files(folder)):
            if path.suffix.lower() in (".png", ".xml"):
                self.by_stem.setdefault(path.stem, []).append(path)

    def __call__(self, sample: Sample) -> Pixels:
        stem, subfolders = sample.image.stem, set(PurePosixPath(sample.name).parent.parts)
        found = self.by_stem.get(stem, [])
        if not found:
            raise ThriftsegError(f"{self.root}: no weak label {stem}.png or {stem}.xml for {sample.image}")
        alike = [path for path in found if subfolders.issuperset(path.parent.relative_to(self.root).parts)]
        path, *others = alike or found
        if others:
            raise ThriftsegError(f"{path} and {others[0]} could both be the weak label of {sample.image}; keep one")
        if (owner := self.owners.setdefault(path, sample.image)) != sample.image:
            raise ThriftsegError(
                f"{path} could be the weak label of {owner} or of {sample.image}; "
                "give each its own, in subfolders named like the images'"
            )
        return _read_sparse_mask(path, sample, self.class_names)


def _read_sparse_mask(path: Path, sample: Sample, class_names: list[str]) -> Pixels:
    height, width = image_size(sample.image)
    if path.suffix.lower() == ".xml":
        return read_scribble_xml(path, (height, width), class_names)
    mask = read_index_mask(path)
    if mask.shape != (height, width):
        raise ThriftsegError(f"{path}: is {mask.shape[1]} x {mask.shape[0]}, but its image is {width} x {height}")
    if (highest := mask[mask != VOID].max(initial=0)) >= len(class_names):
        raise ThriftsegError(
            f"{path}: unknown class {highest}; the classes are 0 to {len(class_names) - 1}, and {VOID} is unlabelled"
        )
    return mask


class _Region(NamedTuple):
    number: int
    box: tuple[slice, slice]
    inside: NDArray[np.bool_]
    area: int


def _simulated(simulate: Callable[[Pixels, np.random.Generator], Pixels], seed: int, sample: Sample) -> Pixels:
    if sample.mask is None:
        raise ThriftsegError(f"{sample.image}: has no full mask to simulate weak labels from")
    return simulate(sample.mask(), np.random.default_rng([seed, zlib.crc32(sample.name.encode(errors="replace"))]))


def simulate_scribbles(mask: Pixels, random: np.random.Generator) -> Pixels:
    """One stroke in each region, as long as the region's breadth earns."""
    weak = np.full(mask.shape, VOID, np.uint8)
    regions = list(_regions(mask))
    breadths = sum(math.sqrt(region.area) for region in regions)
    for region in regions:
        breadth = math.sqrt(region.area)
        length = min(_SCRIBBLED_SHARE * mask.size / STROKE_WIDTH * breadth / breadths, 5 * breadth)
        stroke = np.zeros(region.inside.shape, np.uint8)
        draw_stroke(stroke, _wander(region, length, random), 1)
        weak[region.box][stroke.view(bool) & region.inside] = region.number
    return weak


def simulate_clicks(mask: Pixels, random: np.random.Generator) -> Pixels:
    """A dot 5 px across in each region, and one more for each third of the image that the region fills."""
    weak = np.full(mask.shape, VOID, np.uint8)
    for region in _regions(mask):
        depth, cell = _depth_map(region)
        rows, columns = np.ogrid[: region.inside.shape[0], : region.inside.shape[1]]
        for _ in range(1 + 3 * region.area // (mask.size + 1)):
            x, y = (cell * place for place in _deep_point(depth, random))
            near = slice(max(y - 2, 0), y + 3), slice(max(x - 2, 0), x + 3)
            dot = (rows[near[0]] - y) ** 2 + (columns[:, near[1]] - x) ** 2 <= 5
            weak[region.box][near][dot & region.inside[near]] = region.number
    return weak


_SIMULATORS = {"scribbles": simulate_scribbles, "clicks": simulate_clicks}


def _regions(mask: Pixels) -> Iterator[_Region]:
    counts = cv2.calcHist([np.ascontiguousarray(mask)], [0], None, [VOID], [0, VOID])
    for number in np.flatnonzero(counts).tolist():
        _, parts, table, _ = cv2.connectedComponentsWithStats((mask == number).view(np.uint8))
        areas = table[1:, cv2.CC_STAT_AREA]
        for part in np.flatnonzero(areas >= _SIZEABLE * mask.size).tolist() or [int(areas.argmax())]:
            left, top, width, height, area = table[part + 1].tolist()
            box = slice(top, top + height), slice(left, left + width)
            yield _Region(number, box, parts[box] == part + 1, area)


def _depth_map(region: _Region) -> tuple[NDArray[np.float32], int]:
    """How far inside the region each cell of a coarse grid is, in cells, and the cells' side in pixels."""
    cell = max(int(math.sqrt(region.area)) // _MAP_SIDE, 1)
    if not region.inside[::cell, ::cell].any():
        cell = 1
    framed = np.pad(region.inside[::cell, ::cell], 1).view(np.uint8)
    return np.array(cv2.distanceTransform(framed, cv2.DIST_L2, 3)[1:-1, 1:-1], np.float32), cell


def _deep_point(depth: NDArray[np.float32], random: np.random.Generator) -> tuple[int, int]:
    y, x = divmod(int(random.choice(np.flatnonzero(depth >= 0.5 * depth.max()))), depth.shape[1])
    return x, y


def _wander(region: _Region, length: float, random: np.random.Generator) -> list[tuple[float, float]]:
    """From deep inside, one way and then the other, with a drifting bend, away from the edge and the stroke itself."""
    depth, cell = _depth_map(region)
    height, width = depth.shape
    margin = max(min(0.35 * float(depth.max()), 0.06 * math.sqrt(region.area) / cell), 1)
    step = max(0.7 * margin, 2)
    steps = math.ceil(length / cell / step)
    room = np.minimum(depth / margin, 1)

    def room_at(x: float, y: float) -> float:
        return room.item(round(y), round(x)) if 0 <= x <= width - 1 and 0 <= y <= height - 1 else 0

    points: list[tuple[float, float]] = [_deep_point(depth, random)]
    heading = random.uniform(0, 2 * math.pi)
    for _ in range(2):
        bend = 0.0
        for wobble in random.normal(0, 0.09, max(steps + 1 - len(points), 0)).tolist():
            x, y = points[-1]
            bend = 0.7 * bend + wobble
            options = []
            for turn in _TURNS:
                across, down = step * math.cos(heading + bend + turn), step * math.sin(heading + bend + turn)
                if (near := room_at(x + across, y + down)) > 0.4:
                    ahead = room_at(x + 2 * across, y + 2 * down) + room_at(x + 3 * across, y + 3 * down)
                    options.append((2 * near + ahead - 0.6 * abs(turn), turn, (x + across, y + down)))
                    if turn == 0 and near + ahead == 3:
                        break
            if not options:
                break
            _, turn, point = max(options)
            heading += bend + turn
            points.append(point)
            if len(points) > 4:
                cv2.circle(room, (round(points[-4][0]), round(points[-4][1])), round(step), (0,), cv2.FILLED)
        points.reverse()
        if len(points) > 1:
            heading = math.atan2(points[-1][1] - points[-2][1], points[-1][0] - points[-2][0])
        else:
            heading += math.pi
    return [(cell * x, cell * y) for x, y in points]
