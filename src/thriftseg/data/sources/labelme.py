"""LabelMe: one JSON file of shapes for each labelled image."""

import base64
import io
import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, Field

from thriftseg.data.catalog import Pixels
from thriftseg.data.checking.problems import problem_from
from thriftseg.data.sources.annotations import mentions, read_json
from thriftseg.data.sources.class_lists import clean_name
from thriftseg.data.sources.painting import LINE_WIDTH, POINT_RADIUS
from thriftseg.data.sources.shapes import PREVIEW, Drawing, Export, ImageFinder, Numbers
from thriftseg.data.sources.tree import Tree
from thriftseg.errors import ThriftsegError

CHECKED_FLAG, DRAFT_KEY = "checked", "thriftsegDraft"
_STROKES = "line", "linestrip", "point", "points"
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
    flags: dict[str, Any] | None = None
    draft: str | None = Field(None, alias=DRAFT_KEY)


def read_labelme(tree: Tree, finder: ImageFinder) -> Export | None:
    files = [file for file in tree.files if file.suffix.lower() == ".json"]
    if not (marked := {file for file in files if mentions(file, "shapes")}):
        return None
    export = Export("LabelMe", file_each=True)
    pictures = [path for path in tree.pictures if not path.stem.endswith(PREVIEW)]
    beside = {path.with_suffix(""): path for path in sorted(pictures, key=lambda path: path.suffix != ".png")}
    # A renamed image keeps its JSON file beside it, but the name inside is stale.
    for file in (file for file in files if file in marked or file.with_suffix("") in beside):
        image = beside.get(file.with_suffix(""))
        try:
            document = read_json(file, _Document)
            if not (image := image or finder.find(document.image_path, file) or finder.find(file.name, file)):
                raise ThriftsegError(f"{file}: labels without an image ({document.image_path})")
            if not tree.excludes(file):
                labels, size = {clean_name(shape.label) for shape in document.shapes}, (document.height, document.width)
                strokes = all(shape.shape_type in _STROKES for shape in document.shapes)
                draft = None if (document.flags or {}).get(CHECKED_FLAG) else document.draft
                export.drawings.append(Drawing(file, image, labels, partial(_paint, file), size, None, strokes, draft))
        except ThriftsegError as error:
            export.problems.append(problem_from(error, file))
        export.claimed.update([image] if image else [])
    return export


def _paint(file: Path, canvas: Pixels, numbers: Numbers) -> None:
    """Later shapes cover earlier ones. The file is read again, since it may hold the whole image."""
    picture = Image.fromarray(np.ascontiguousarray(canvas))
    for position, shape in enumerate(read_json(file, _Document).shapes, 1):
        try:
            _draw_shape(picture, shape, numbers(clean_name(shape.label)))
        except (ValueError, TypeError, OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"shape {position} ({shape.label}): {error}") from error
    canvas[:] = np.asarray(picture)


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
            pen.line(points, fill=number, width=LINE_WIDTH)
        case "point" | "points":
            for point in points:
                pen.circle(point, POINT_RADIUS, fill=number, outline=number)
        case "mask":
            (left, top), _ = points
            with Image.open(io.BytesIO(base64.b64decode(shape.mask or "")), formats=["PNG"]) as patch:
                pen.bitmap((int(left), int(top)), Image.fromarray(np.asarray(patch.convert("L")) > 0), fill=number)
        case unknown:
            raise ValueError(f"{unknown} is not one of LabelMe's shapes")
