"""CVAT's own XML, "CVAT for images 1.1"."""

from functools import partial
from xml.etree import ElementTree

import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.data.sources.annotations import starts_with
from thriftseg.data.sources.class_lists import clean_name
from thriftseg.data.sources.names import split_named
from thriftseg.data.sources.painting import outline, paint_polygon, paint_strokes
from thriftseg.data.sources.shapes import Drawing, Export, ImageFinder, Numbers
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError

DRAFT_TAG = "thriftseg draft"
_KINDS = "polygon", "mask", "box", "ellipse", "polyline", "points"


def read_cvat(tree: Tree, finder: ImageFinder) -> Export | None:
    export, kinds = Export("CVAT"), set()
    for file in (file for file in tree.with_suffix(".xml") if starts_with(file, rb"<annotations>")):
        try:
            document = ElementTree.parse(file)
            sizes = {
                entry: (int(entry.attrib["height"]), int(entry.attrib["width"])) for entry in document.findall("image")
            }
        except (ElementTree.ParseError, KeyError, ValueError) as error:
            raise ThriftsegError(f"{file}: not readable as CVAT's XML ({error})") from error
        declared = [label for label in document.iterfind("meta//labels/label") if label.findtext("type") != "tag"]
        declared = [label for label in declared if label.findtext("name") != DRAFT_TAG]
        names = [clean_name(label.findtext("name", "")) for label in declared]
        for entry, size in sizes.items():
            shapes = [shape for shape in entry if shape.tag in _KINDS]
            kinds |= {shape.tag for shape in shapes}
            names += (labels := [clean_name(shape.get("label", "")) for shape in shapes])
            if image := finder.listed([entry.get("name", "")], file, export):
                split = split_named(entry.get("subset", file.stem))
                strokes = all(shape.tag in ("mask", "polyline", "points") for shape in shapes)
                draft = entry.findtext(f"tag[@label='{DRAFT_TAG}']/attribute")
                paint = partial(_paint, shapes)
                export.drawings.append(Drawing(file, image, set(labels), paint, size, split, strokes, draft))
        export.declared = list(dict.fromkeys([*(export.declared or ()), *names]))
    return export if kinds - {"box"} or any(each.draft is not None for each in export.drawings) else None


def _paint(shapes: list[ElementTree.Element], canvas: Pixels, numbers: Numbers) -> None:
    try:
        for shape in sorted(shapes, key=lambda shape: int(shape.get("z_order", 0))):
            _paint_shape(canvas, shape.tag, shape.attrib, numbers(clean_name(shape.get("label", ""))))
    except KeyError as error:
        raise ValueError(f"a shape has no {error}") from error


def _paint_shape(canvas: Pixels, kind: str, facts: dict[str, str], number: int) -> None:
    def read(*names: str) -> np.ndarray:
        return np.array([float(facts[name]) for name in names])

    degrees = float(facts.get("rotation", 0))
    if kind == "mask":  # runs along the rows of its box, out and in by turns
        left, top, width, height = read("left", "top", "width", "height").astype(int)
        counts, box = np.array(facts["rle"].split(","), int), canvas[top : top + height, left : left + width]
        if counts.sum() != box.size or box.shape != (height, width):
            raise ValueError("a mask's run lengths don't fill its box")
        box[np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(box.shape)] = number
    elif kind == "ellipse":
        paint_polygon(canvas, outline(read("cx", "cy"), read("rx", "ry"), degrees, ellipse=True), number)
    elif kind == "box":
        corners = read("xtl", "ytl", "xbr", "ybr").reshape(2, 2)
        paint_polygon(canvas, outline(corners.mean(0), np.ptp(corners, 0) / 2, degrees, ellipse=False), number)
    else:
        points = np.array(facts["points"].replace(";", ",").split(","), float)
        if kind == "polygon":
            paint_polygon(canvas, points, number)
        else:
            paint_strokes(canvas, points, number, joined=kind == "polyline")
