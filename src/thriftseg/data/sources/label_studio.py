"""Label Studio's JSON export: polygons, brush strokes, rectangles, ellipses and key points."""

import re
from functools import partial
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, RootModel

from thriftseg.data.catalog import Pixels, Problem
from thriftseg.data.images import IMAGE_SUFFIXES
from thriftseg.data.sources.annotations import mentions, read_json
from thriftseg.data.sources.class_lists import clean_name
from thriftseg.data.sources.names import split_named
from thriftseg.data.sources.painting import outline, paint_polygon, paint_strokes, turned
from thriftseg.data.sources.shapes import Drawing, Export, ImageFinder, Numbers
from thriftseg.data.sources.tree import Tree

_KINDS = "polygon", "brush", "rectangle", "ellipse", "keypoint"
_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")


class _Result(BaseModel):
    id: str | int | None = None
    type: str = ""
    value: dict[str, Any] = {}
    original_height: int | None = None
    original_width: int | None = None

    @property
    def kind(self) -> str:
        return self.type.lower().removesuffix("labels")


class _Annotation(BaseModel):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def read_label_studio(tree: Tree, finder: ImageFinder) -> Export | None:
    files = [file for file in tree.with_suffix(".json") if mentions(file, "data", "annotations", "result", "value")]
    export, kinds = Export("Label Studio"), set()
    for file in files:
        tasks = read_json(file, RootModel[list[_Task] | _Task]).root
        for task in tasks if isinstance(tasks, list) else [tasks]:
            done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
            if done and (names := _image_names(task)) and (image := finder.listed(names, file, export)):
                if len(done := [each for each in done if each.ground_truth] or done) > 1:
                    message = f"has {len(done)} annotations in {file.name}, of which the last is used"
                    export.problems.append(Problem(str(image), message, stops_run=False))
                regions = _regions(done[-1].result)
                kinds |= {region.kind for region, _ in regions}
                size = next(((each.original_height, each.original_width) for each, _ in regions), (None, None))
                labels, paint = {label for _, label in regions}, partial(_paint, regions)
                strokes = all(region.kind in ("brush", "keypoint") for region, _ in regions)
                export.drawings.append(Drawing(file, image, labels, paint, size, split_named(file.stem), strokes))
    return export if kinds - {"rectangle"} or (export.problems and not export.drawings) else None


def _image_names(task: _Task) -> list[str]:
    """As it was uploaded, and without the letters that Label Studio puts in front."""
    for url in (urlsplit(value) for value in task.data.values() if isinstance(value, str)):
        name = parse_qs(url.query).get("d", [unquote(url.path)])[0]
        if name.lower().endswith(tuple(IMAGE_SUFFIXES)):
            return [name, _UPLOAD_PREFIX.sub("", name)]
    return []


def _regions(results: list[_Result]) -> list[tuple[_Result, str]]:
    """A region's label may stand in a result of its own, with the same id."""
    apart = {result.id: result.value.get("labels") for result in results if result.type == "labels"}
    regions = [result for result in results if result.kind in _KINDS]
    labels = [region.value.get(region.type.lower()) or apart.get(region.id) or ["foreground"] for region in regions]
    return [(region, clean_name(str(names[0]))) for region, names in zip(regions, labels, strict=True)]


def _paint(regions: list[tuple[_Result, str]], canvas: Pixels, numbers: Numbers) -> None:
    """Later regions cover earlier ones. Places are in percent of the image."""
    unit = np.array(canvas.shape[::-1]) / 100
    for region, label in regions:
        value, number, degrees = region.value, numbers(label), region.value.get("rotation") or 0
        try:
            if region.kind == "brush":
                canvas[decode_brush(value["rle"], 4 * canvas.size)[3::4].reshape(canvas.shape) >= 128] = number
            elif region.kind == "polygon":
                paint_polygon(canvas, np.array(value["points"], float) * unit, number)
            elif region.kind == "keypoint":
                paint_strokes(canvas, unit * (value["x"], value["y"]), number, joined=False)
            else:  # a rectangle turns about its first corner, and an ellipse about its centre
                ellipse, place = region.kind == "ellipse", unit * (value["x"], value["y"])
                radii = unit * (
                    (value["radiusX"], value["radiusY"]) if ellipse else (value["width"] / 2, value["height"] / 2)
                )
                centre = place if ellipse else place + turned(radii, degrees)
                paint_polygon(canvas, outline(centre, radii, degrees, ellipse=ellipse), number)
        except (KeyError, TypeError) as error:
            raise ValueError(f"a {region.kind} of {label} is incomplete ({error})") from error


def decode_brush(packed: list[int], length: int) -> NDArray[np.uint8]:
    """RGBA bytes, from a stream of bits: a header, and then runs that repeat one value or list several."""
    bits, place = "".join(f"{byte:08b}" for byte in bytes(packed)), 0

    def take(count: int) -> int:
        nonlocal place
        if (place := place + count) > len(bits):
            raise ValueError("a brush stroke is cut short")
        return int(bits[place - count : place], 2)

    if take(32) != length or take(5) != 7:
        raise ValueError("a brush stroke has another size than its image")
    widths, values = [take(4) + 1 for _ in range(4)], bytearray()
    while len(values) < length:
        repeats, count = take(1), take(widths[take(2)]) + 1
        values += bytes([take(8)]) * count if repeats else take(8 * count).to_bytes(count)
    return np.frombuffer(values, np.uint8)[:length]
