"""LabelMe: one JSON file of shapes for each labelled image."""

import base64
import io
import math
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, Field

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
from thriftseg.data.sources.class_lists import clean_name, find_class_list, is_ignored
from thriftseg.data.sources.pairing import Picture, sort_pictures
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID
from thriftseg.runtime.phrases import some_of

_LINE_WIDTH, _POINT_RADIUS = 10, 5  # as LabelMe draws them
_Coordinate = Annotated[float, Field(gt=-1e6, lt=1e6)]


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[_Coordinate, _Coordinate]]
    shape_type: str | None = None
    mask: str | None = None


class _Document(BaseModel):
    shapes: list[_Shape]
    image_path: str = Field("", alias="imagePath")
    height: int | None = Field(None, alias="imageHeight")
    width: int | None = Field(None, alias="imageWidth")


def read_labelme(tree: Tree) -> Catalog | None:
    files = [file for file in tree.files if file.suffix.lower() == ".json"]
    marked = {file for file in files if mentions(file, "shapes")}
    if not marked:
        return None
    pictures = sort_pictures(tree)
    beside = {picture.path.with_suffix(""): picture for picture in sorted(pictures, key=_is_photo)}
    catalog, finder, turns = Catalog("LabelMe", [], []), ImageFinder(pictures), Turns(tool_shows_upright=True)
    found: dict[Path, tuple[Picture, Path, set[str]]] = {}
    claimed: set[Path] = set()
    for file in files:
        # A renamed image keeps its JSON file beside it, but the name inside is stale.
        image = beside.get(file.with_suffix(""))
        if file not in marked and not image:
            continue
        try:
            document = read_json(file, _Document)
            image = image or finder.find(document.image_path, file) or finder.find(file.name, file)
            if image is None:
                raise ThriftsegError(f"{file}: labels without an image ({document.image_path})")
            if image.path in found and not tree.excludes(file):
                raise ThriftsegError(f"{file}: its image is also labelled by {found[image.path][1]}")
            if not (tree.excludes(file) or tree.excludes(image.path)):
                turns.see(image.path, (document.height or 0, document.width or 0))
                found[image.path] = image, file, {clean_name(shape.label) for shape in document.shapes}
        except ThriftsegError as error:
            catalog.problems.append(problem_from(error, file))
        claimed.update([image.path] if image else [])
    listed = find_class_list(tree)
    used = sorted({label for _, _, labels in found.values() for label in labels})
    numbers = number_classes(catalog, [entry.name for entry in listed.entries] if listed else used, tree.root)
    orientations = turns.decide(catalog)
    for image, file, labels in found.values():
        if listed and (unknown := sorted(label for label in labels - set(numbers) if not is_ignored(label))):
            catalog.problems.append(Problem(str(file), f"has labels that {listed.file.name} lacks: {some_of(unknown)}"))
            continue
        reader = partial(_draw, file, image.path, numbers, orientations.get(image.path, 1))
        catalog.samples.append(Sample(tree.name(image.path), image.path, reader, file, image.folder.split))
    empty = [tree.name(path) for path, (_, _, labels) in found.items() if not labels]
    note_empty(catalog, empty, "were saved in LabelMe with no shapes")
    return complete(catalog, tree, pictures, claimed)


def _is_photo(picture: Picture) -> bool:
    return picture.path.suffix.lower() != ".png"


def _draw(file: Path, image: Path, numbers: dict[str, int], orientation: int) -> Pixels:
    """Later shapes cover earlier ones."""
    document = read_json(file, _Document)
    height, width = (document.height, document.width) if document.height and document.width else image_size(image)
    require_drawable(height, width, file)
    canvas = Image.new("L", (width, height))
    for position, shape in enumerate(document.shapes, 1):
        try:
            _draw_shape(canvas, shape, numbers.get(clean_name(shape.label), VOID))
        except (ValueError, TypeError, OSError, Image.DecompressionBombError) as error:
            raise ThriftsegError(f"{file}: shape {position} ({shape.label}) can't be drawn: {error}") from error
    return turn_upright(np.array(canvas), orientation)


def _draw_shape(canvas: Image.Image, shape: _Shape, number: int) -> None:
    pen, points = ImageDraw.Draw(canvas), shape.points
    match shape.shape_type or "polygon":
        case "polygon" | "oriented_rectangle" | "rotation":
            if len(points) < 3:
                raise ValueError("a polygon needs three points")
            pen.polygon(points, fill=number, outline=number)
        case "rectangle":
            across, down = zip(*points, strict=True)
            pen.rectangle((min(across), min(down), max(across), max(down)), fill=number, outline=number)
        case "circle":
            centre, rim = points
            pen.circle(centre, math.dist(centre, rim), fill=number, outline=number)
        case "line" | "linestrip":
            pen.line(points, fill=number, width=_LINE_WIDTH)
        case "point" | "points":
            for point in points:
                pen.circle(point, _POINT_RADIUS, fill=number, outline=number)
        case "mask":
            (left, top), _ = points
            with Image.open(io.BytesIO(base64.b64decode(shape.mask or "")), formats=["PNG"]) as patch:
                pen.bitmap((int(left), int(top)), Image.fromarray(np.asarray(patch.convert("L")) > 0), fill=number)
        case unknown:
            raise ValueError(f"{unknown} is not one of LabelMe's shapes")
