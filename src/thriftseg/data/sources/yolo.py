"""YOLO's segmentation labels: a text file for each image, with a class number and a polygon on each line."""

from functools import partial
from pathlib import Path

import numpy as np

from thriftseg.data.catalog import Pixels, Problem
from thriftseg.data.checking.problems import problem_from
from thriftseg.data.sources.annotations import starts_with
from thriftseg.data.sources.class_lists import find_class_list
from thriftseg.data.sources.painting import paint_box, paint_polygon
from thriftseg.data.sources.shapes import Drawing, Export, ImageFinder, Numbers
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import MAX_CLASSES, VOID
from thriftseg.formats.tables import read_text

_POLYGON = rb"(?m)^(\xef\xbb\xbf)? *\d+( +-?[01](\.\d+)?(e-\d+)?){6}"
_BOX_NUMBERS = 4


def read_yolo(tree: Tree, finder: ImageFinder) -> Export | None:
    files = tree.with_suffix(".txt")
    if not (marked := {file for file in files if starts_with(file, _POLYGON)}):
        return None
    export, listed, folders = Export("YOLO", file_each=True), find_class_list(tree), {file.parent for file in marked}
    names = {
        n if entry.value is None else entry.value: entry.name
        for n, entry in enumerate(listed.entries if listed else ())
    }
    for file in (file for file in files if file.parent in folders or "labels" in tree.parts(file)):
        try:
            if not (image := finder.find("/".join(tree.parts(file)).replace("labels/", "images/"), file)):
                export.problems += [Problem(str(file), "labels without an image")] * (file in marked)
                continue
            export.claimed.add(image)
            rows = _rows(file)
        except ThriftsegError as error:
            export.problems.append(problem_from(error, file))
            continue
        shapes = [(names.get(number, f"class_{number}"), points) for number, points in rows]
        export.drawings.append(Drawing(file, image, {name for name, _ in shapes}, partial(_paint, shapes)))
        names |= {} if listed else {number: f"class_{number}" for number, _ in rows}
    export.declared = [names[number] for number in sorted(names)]
    return export


def _rows(file: Path) -> list[tuple[int, np.ndarray]]:
    rows = []
    for line, text in enumerate(read_text(file).splitlines(), 1):
        try:
            values = np.array(text.split(), float)
        except ValueError:
            values = np.zeros(1)
        if len(values):
            if len(values) % 2 == 0 or len(values) <= _BOX_NUMBERS or values[0] not in range(MAX_CLASSES):
                raise ThriftsegError(f"{file}: line {line} should be a class number and then pairs of x and y")
            if not (np.abs(values[1:] - 0.5) < 1).all():
                raise ThriftsegError(f"{file}: on line {line}, x and y should be shares of the image, from 0 to 1")
            rows.append((int(values[0]), values[1:].reshape(-1, 2)))
    return rows


def _paint(shapes: list[tuple[str, np.ndarray]], canvas: Pixels, numbers: Numbers) -> None:
    """Small objects cover large ones, and a box without an outline is ignored."""
    scaled = [(name, points * canvas.shape[::-1]) for name, points in shapes]
    for name, points in sorted(scaled, key=lambda shape: (shape[1].size > _BOX_NUMBERS, -np.ptp(shape[1], 0).prod())):
        if points.size > _BOX_NUMBERS:
            paint_polygon(canvas, points, numbers(name))
        else:
            (left, top), (across, down) = points[0] - points[1] / 2, points[1]
            paint_box(canvas, left, top, across, down, VOID)
