"""ScribbleSup's strokes (Lin et al. 2016), and where its files lie."""

from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID

STROKE_WIDTH = 3
_THICKNESS = 2  # what OpenCV draws 3 px wide
_FAR_OUTSIDE = 1 << 15
_PASCAL_NAME_OF_TAG = {
    "plane": "aeroplane",
    "bike": "bicycle",
    "table": "diningtable",
    "plant": "pottedplant",
    "monitor": "tvmonitor",
}


def scribble_folders(root: Path) -> list[Path]:
    """The PNG release, or else the XML one without `pascal_context`, which has other classes for the same images."""
    for names in (["pascal_2012_scribble"], ["pascal_2007", "pascal_2012"]):
        if found := [path for name in names for path in (*root.glob(name), *root.glob(f"[!.]*/{name}"))]:
            return [path for path in found if not any(other.parent == path for other in found)]
    return []


def draw_stroke(mask: Pixels, points: list[tuple[float, float]], value: int) -> None:
    """An open line through (x, y) points; one point gives a dot."""
    line = np.rint([points[0], *points]).clip(-_FAR_OUTSIDE, _FAR_OUTSIDE).astype(np.int32)
    cv2.polylines(mask, [line], isClosed=False, color=(value,), thickness=_THICKNESS)


def read_scribble_xml(path: Path, size: tuple[int, int], class_names: list[str]) -> Pixels:
    """A sparse mask of `size`, the image's (height, width), which the file must agree with."""
    try:
        root = ElementTree.parse(path).getroot()
        height, width = (int(_text(root, f"size/{side}")) for side in ("height", "width"))
        strokes = [
            (_text(stroke, "tag"), [_point(point) for point in stroke.iter("point")]) for stroke in root.iter("polygon")
        ]
    except (OSError, ElementTree.ParseError, ValueError, OverflowError, LookupError) as error:
        raise ThriftsegError(f"{path}: not a readable ScribbleSup XML file ({error})") from error
    if (height, width) != size:
        raise ThriftsegError(f"{path}: is {width} x {height}, but its image is {size[1]} x {size[0]}")
    if not strokes and root.find("object") is not None:
        raise ThriftsegError(f"{path}: holds bounding boxes, not ScribbleSup's strokes")
    mask = np.full(size, VOID, np.uint8)
    for tag, points in strokes:
        name = tag if tag in class_names else _PASCAL_NAME_OF_TAG.get(tag, tag)
        if name not in class_names:
            raise ThriftsegError(f"{path}: unknown class {tag!r}; the classes are {', '.join(class_names)}")
        if points:
            draw_stroke(mask, points, class_names.index(name))
    return mask


def _point(element: ElementTree.Element) -> tuple[float, float]:
    return round(float(_text(element, "X"))), round(float(_text(element, "Y")))


def _text(element: ElementTree.Element, tag: str) -> str:
    if text := element.findtext(tag, "").strip():
        return text
    raise ValueError(f"<{element.tag}> has no {tag}")
