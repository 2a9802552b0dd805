"""COCO JSON: polygons and run-length masks, in one file or one for each split."""

import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pycocotools import mask as coco_masks
from pydantic import BaseModel, Field, NonNegativeInt

from thriftseg.data.catalog import Catalog, Pixels, Problem, Sample
from thriftseg.data.checking.problems import problem_from
from thriftseg.data.images import image_size, turn_upright
from thriftseg.data.sources.annotations import (
    ImageFinder,
    Turns,
    complete,
    mentions,
    note_empty,
    number_classes,
    read_json,
    require_drawable,
)
from thriftseg.data.sources.class_lists import clean_name
from thriftseg.data.sources.names import split_named
from thriftseg.data.sources.pairing import Picture, sort_pictures
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.formats.splits import Split
from thriftseg.runtime.phrases import some_of

warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")
_Coordinate = Annotated[float, Field(gt=-1e6, lt=1e6)]
_OTHER_TASKS = ("person_keypoints", "captions", "panoptic")


class _Part(BaseModel, coerce_numbers_to_str=True):
    pass


class _RunLengths(_Part):
    size: tuple[int, int]
    counts: list[NonNegativeInt] | str


class _Annotation(_Part):
    image_id: str
    category_id: str
    segmentation: list[list[_Coordinate]] | _RunLengths | None = None
    bbox: list[_Coordinate] | None = None


class _Image(_Part):
    id: str
    file_name: str
    height: int | None = None
    width: int | None = None


class _Category(_Part):
    id: str
    name: str
    supercategory: str | None = None


class _Document(_Part):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(tree: Tree) -> Catalog | None:
    files = [file for file in tree.with_suffix(".json") if not file.name.startswith(_OTHER_TASKS)]
    documents = {file: read_json(file, _Document) for file in files if mentions(file, "images", "annotations")}
    if not any(one.segmentation for document in documents.values() for one in document.annotations):
        return None
    pictures = sort_pictures(tree)
    catalog, finder, turns = Catalog("COCO", [], []), ImageFinder(pictures), Turns()
    names = {file: _category_names(document) for file, document in documents.items()}
    numbers = number_classes(catalog, [name for by_id in names.values() for name in by_id.values()], tree.root)
    found: dict[tuple[Path, Split | None], tuple[Path, _Image, list[_Annotation]]] = {}
    for file, document in documents.items():
        annotations = defaultdict(list)
        for annotation in document.annotations:
            annotations[annotation.image_id].append(annotation)
        if len({entry.id for entry in document.images}) < len(document.images):
            raise ThriftsegError(f"{file}: two images have the same id, so their annotations can't be told apart")
        if orphans := sorted(set(annotations) - {entry.id for entry in document.images}):
            catalog.problems.append(Problem(str(file), f"has annotations for unlisted image ids: {some_of(orphans)}"))
        for entry in document.images:
            if image := _find(finder, entry, file, catalog):
                key = image.path, split_named(file.stem) or image.folder.split
                if key in found:
                    catalog.problems.append(Problem(str(image.path), f"is listed twice, in {found[key][0]} and {file}"))
                turns.see(image.path, (entry.height or 0, entry.width or 0))
                found.setdefault(key, (file, entry, annotations[entry.id]))
    orientations = turns.decide(catalog)
    by_id = {file: {key: numbers[name] for key, name in named.items()} for file, named in names.items()}
    for (path, split), (file, entry, own) in found.items():
        reader = partial(_draw, path, entry, own, by_id[file], orientations.get(path, 1))
        catalog.samples.append(Sample(tree.name(path), path, reader, None, split))
        if boxes := sum(not one.segmentation for one in own):
            message = f"has annotations with no outline, whose boxes are ignored: {boxes}"
            catalog.problems.append(Problem(str(path), message, stops_run=False))
    empty = [tree.name(path) for (path, _), (_, _, own) in found.items() if not own and not tree.excludes(path)]
    note_empty(catalog, empty, "the COCO file lists with no annotation")
    return complete(catalog, tree, pictures, {path for path, _ in found})


def _category_names(document: _Document) -> dict[str, str]:
    """In the order of their ids, without the unused parent category that Roboflow adds."""
    used = {annotation.category_id for annotation in document.annotations}
    parents = {category.supercategory for category in document.categories}
    return {
        category.id: clean_name(category.name)
        for category in sorted(document.categories, key=lambda category: (len(category.id), category.id))
        if category.id in used or category.supercategory != "none" or category.name not in parents
    }


def _find(finder: ImageFinder, entry: _Image, file: Path, catalog: Catalog) -> Picture | None:
    try:
        if image := finder.find(entry.file_name, file):
            return image
        catalog.problems.append(Problem(str(file.parent / entry.file_name), f"is listed in {file.name}, but missing"))
    except ThriftsegError as error:
        catalog.problems.append(problem_from(error, file))
    return None


def _draw(image: Path, entry: _Image, annotations: list[_Annotation], numbers: dict[str, int], turn: int) -> Pixels:
    """The format has no order, so small objects are drawn over large ones."""
    height, width = (entry.height, entry.width) if entry.height and entry.width else image_size(image)
    require_drawable(height, width, image)
    canvas = np.zeros((height, width), np.uint8, order="F")
    try:
        regions = []
        for annotation in annotations:
            if annotation.category_id not in numbers:
                raise ValueError(f"category {annotation.category_id} isn't listed")
            if annotation.segmentation:
                regions += [
                    (runs, numbers[annotation.category_id]) for runs in _encode(annotation.segmentation, height, width)
                ]
            elif annotation.bbox:
                left, top, across, down = annotation.bbox
                canvas[
                    max(int(top), 0) : max(int(top + down) + 1, 0), max(int(left), 0) : max(int(left + across) + 1, 0)
                ] = VOID
        for runs, number in sorted(regions, key=lambda region: -int(coco_masks.area(region[0]))):
            _paint(canvas, _decompressed(runs["counts"].decode()), number)
    except ValueError as error:
        raise ThriftsegError(f"{image}: one of its COCO annotations can't be drawn: {error}") from error
    return turn_upright(canvas, turn)


def _paint(canvas: Pixels, counts: list[int], number: int) -> None:
    """Runs go down the columns, out and in by turns. Only the stretch from the first pixel to the last is touched."""
    inner = counts[1 : len(counts) // 2 * 2]
    inside = np.repeat(np.arange(len(inner)) % 2 == 0, inner)
    np.copyto(canvas.T.reshape(-1)[counts[0] : counts[0] + len(inside)], number, where=inside)


def _encode(segmentation: list[list[float]] | _RunLengths, height: int, width: int) -> list[dict]:
    """One run-length mask, or none for an outline that encloses nothing."""
    if isinstance(segmentation, list):
        # pycocotools would read four numbers as a box.
        polygons = [polygon for polygon in segmentation if len(polygon) >= 6]
        return [coco_masks.merge(coco_masks.frPyObjects(polygons, height, width))] if polygons else []
    if segmentation.size != (height, width):
        raise ValueError(f"its size is {segmentation.size[1]} x {segmentation.size[0]}, not {width} x {height}")
    runs = {"size": [height, width], "counts": segmentation.counts}
    counts = _decompressed(segmentation.counts) if isinstance(segmentation.counts, str) else segmentation.counts
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError("its run lengths don't add up to the image")
    return [coco_masks.frPyObjects(runs | {"counts": counts}, height, width)]


def _decompressed(text: str) -> list[int]:
    """pycocotools trusts such a string, and leaves memory unwritten if it is cut short."""
    counts: list[int] = []
    value = bits = 0
    for character in text:
        digit = ord(character) - ord("0")
        value |= (digit & 31) << bits
        bits += 5
        if not digit & 32 or bits > 60:
            value -= (1 << bits) if digit & 16 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = bits = 0
    return counts
