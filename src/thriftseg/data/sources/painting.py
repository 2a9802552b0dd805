"""Draws outlines and run lengths on a column-major canvas. A pixel is inside an outline if its centre is."""

import warnings

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask as coco_masks

from thriftseg.data.catalog import Pixels

LINE_WIDTH, POINT_RADIUS = 10, 5  # as LabelMe draws them
_FURTHEST = 1e6

warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")


def paint_runs(canvas: Pixels, counts: list[int], number: int) -> None:
    """Runs go down the columns, out and in by turns. Only the stretch from the first pixel to the last is touched."""
    inner = counts[1 : len(counts) // 2 * 2]
    inside = np.repeat(np.arange(len(inner)) % 2 == 0, inner)
    np.copyto(canvas.T.reshape(-1)[counts[0] : counts[0] + len(inside)], number, where=inside)


def paint_polygon(canvas: Pixels, points: ArrayLike, number: int) -> None:
    if len(corners := _checked(points)) < 3:
        raise ValueError("a polygon needs three points")
    (runs,) = coco_masks.frPyObjects([corners.ravel().tolist()], *canvas.shape)
    paint_runs(canvas, decompressed(runs["counts"].decode()), number)


def paint_strokes(canvas: Pixels, points: ArrayLike, number: int, *, joined: bool) -> None:
    corners = _checked(points).round().astype(np.int32)[:, ::-1]  # OpenCV draws on the canvas's row-major transpose
    lines = [corners] if joined and len(corners) > 1 else [np.array([corner, corner]) for corner in corners]
    cv2.polylines(canvas.T, lines, False, number, LINE_WIDTH)


def paint_box(canvas: Pixels, left: float, top: float, across: float, down: float, number: int) -> None:
    rows, columns = (slice(max(int(at), 0), max(int(at + side) + 1, 0)) for at, side in ((top, down), (left, across)))
    canvas[rows, columns] = number


def outline(centre: ArrayLike, radii: ArrayLike, degrees: float, *, ellipse: bool) -> NDArray:
    """Of an ellipse or a rectangle, turned clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    unit = np.stack([np.cos(angles), np.sin(angles)], 1) if ellipse else np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return turned(unit * np.asarray(radii), degrees) + np.asarray(centre)


def turned(points: ArrayLike, degrees: float) -> NDArray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.asarray(points) @ np.array([[cos, sin], [-sin, cos]])


def _checked(points: ArrayLike) -> NDArray:
    corners = np.asarray(points, float).reshape(-1, 2)
    if not (np.abs(corners) < _FURTHEST).all():
        raise ValueError("a point lies far outside the image")
    return corners


def decompressed(text: str) -> list[int]:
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
