"""Generates the demo set: patterned shapes among plain clutter of the same colours.

A scene's shapes are of one kind, each at its own angle and in its own colour. Unlabelled scenes thus show
what a kind looks like in ways that the few labelled ones don't.
"""

import colorsys
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thriftseg.data.catalog import Pixels
from thriftseg.data.sources.voc import DEMO_MARKER, DemoMarker, list_path
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID, default_colour

_SHARES = {"train": 1 / 40, "val": 0.08, "test": 0.12}
_MOST_SATURATION = 0.3
"""Vivid colours would tell the scenes apart, and Barlow Twins would learn those instead of the patterns."""

_Grid = NDArray[np.float32]
_Area = Callable[[_Grid, _Grid], NDArray[np.bool_]]


class _Kind(NamedTuple):
    name: str
    shape: _Area
    """Of coordinates in which the object's radius is 1."""
    pattern: _Area
    """Of coordinates in which the pattern's period is 2 pi."""


_KINDS = (
    _Kind("dotted disc", lambda u, v: u**2 + v**2 < 0.9, lambda u, v: np.cos(u) + np.cos(v) > 0.8),
    _Kind("chequered square", lambda u, v: np.maximum(abs(u), abs(v)) < 0.8, lambda u, v: np.sin(u) * np.sin(v) > 0),
    _Kind("striped triangle", lambda u, v: (v < 0.65) & (1.73 * abs(u) - v < 1.3), lambda u, v: np.sin(v) > 0),
    _Kind(
        "rippled ring",
        lambda u, v: abs(np.hypot(u, v) - 0.72) < 0.36,
        lambda u, v: np.sin(np.hypot(u, v)) > 0,
    ),
    _Kind(
        "netted cross",
        lambda u, v: (np.minimum(abs(u), abs(v)) < 0.42) & (np.maximum(abs(u), abs(v)) < 1.1),
        lambda u, v: np.maximum(np.cos(u), np.cos(v)) > 0.7,
    ),
)


def generate_demo(folder: Path, images: int, seed: int) -> None:
    """Writes `folder/VOCdevkit/VOC2007`, replacing an earlier demo set there."""
    splits = [split for split, share in _SHARES.items() for _ in range(max(round(share * images), len(_KINDS)))]
    if images < len(splits):
        raise ThriftsegError(f"data.demo_images is {images}, but the labelled splits alone need {len(splits)}")
    year = folder / "VOCdevkit" / "VOC2007"
    if (year / DEMO_MARKER).is_file():
        shutil.rmtree(year)
    elif year.exists():
        raise ThriftsegError(f"{year} holds other data than the demo set, and was left alone")
    DemoMarker(class_names=["background", *(kind.name for kind in _KINDS)]).write(year / DEMO_MARKER)
    for subfolder in ("JPEGImages", "SegmentationClass", "ImageSets/Segmentation"):
        (year / subfolder).mkdir(parents=True)

    palette = [value for number in range(256) for value in default_colour(number)]
    names = [f"{number:06d}" for number in range(images)]
    for number, name in enumerate(names):  # the kinds take turns, so that even a small split has them all
        image, mask = _scene(np.random.default_rng([seed, number]), kind=number % len(_KINDS))
        Image.fromarray(image).save(year / "JPEGImages" / f"{name}.jpg", quality=92)
        if number < len(splits):
            picture = Image.fromarray(_with_void_border(mask))
            picture.putpalette(palette)
            picture.save(year / "SegmentationClass" / f"{name}.png")
    for split in _SHARES:
        lines = [f"{names[number]}\n" for number, owner in enumerate(splits) if owner == split]
        list_path(year, split).write_text("".join(lines), encoding="utf-8")


def _scene(random: np.random.Generator, kind: int) -> tuple[Pixels, Pixels]:
    height, width = random.permutation([random.integers(64, 73), random.integers(64, 97)]).tolist()
    image = _clutter(random, height, width)
    mask = np.zeros((height, width), np.uint8)
    rows, columns = np.indices((height, width), dtype=np.float32)
    turn, count = random.uniform(0, 2 * np.pi), random.integers(2, 5)
    for place in range(count):
        # Spaced around the middle, so that objects overlap without hiding each other.
        bearing, distance = turn + 2 * np.pi * place / count, random.uniform(0.25, 0.36)
        x = columns - float(width * (0.5 + distance * np.cos(bearing)))
        y = rows - float(height * (0.5 + distance * np.sin(bearing)))
        angle, radius, frequency = random.uniform((0, 17, 0.65), (2 * np.pi, 24, 1.3)).tolist()
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        u, v = cos * x + sin * y, cos * y - sin * x
        inside = _KINDS[kind].shape(u / radius, v / radius)
        dark = _KINDS[kind].pattern(u[inside] * frequency, v[inside] * frequency)
        colour = _colour(random)
        image[inside] = np.where(dark[:, None], colour * random.uniform(0.2, 0.5), colour)
        mask[inside] = kind + 1
    noisy = cv2.GaussianBlur(image, (3, 3), 0.5) + 5 * random.standard_normal(image.shape, dtype=np.float32)
    return noisy.clip(0, 255).astype(np.uint8), mask


def _clutter(random: np.random.Generator, height: int, width: int) -> Pixels:
    corners = np.array([0.8 * _colour(random) for _ in range(9)], np.uint8).reshape(3, 3, 3)
    image = np.asarray(cv2.resize(corners, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)
    for _ in range(4):
        (x, y), start, end = random.integers(0, (width, height), (3, 2)).tolist()
        axes, angle = random.integers(4, 17, 2).tolist(), random.uniform(0, 180)
        cv2.ellipse(image, (x, y), axes, angle, 0, 360, _colour(random).tolist(), cv2.FILLED)
        cv2.line(image, start, end, (_colour(random) * 0.6).tolist(), int(random.integers(1, 3)))
    return image


def _colour(random: np.random.Generator) -> NDArray[np.float64]:
    return 255 * np.array(colorsys.hsv_to_rgb(*random.uniform((0, 0, 0.7), (1, _MOST_SATURATION, 1))))


def _with_void_border(mask: Pixels) -> Pixels:
    border = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    return np.where(border, np.uint8(VOID), mask)
