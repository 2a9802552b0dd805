"""Masks that keep their image's place on the map."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from thriftseg.data.catalog import Pixels
from thriftseg.data.tiff import NODATA_TAG, Tiff, open_tiff
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID, LabelClass, palette
from thriftseg.runtime.files import replacing

TILE = 256
PLAIN_TIFF_BYTES = 2**31


def write_geotiff(
    path: Path, like: Tiff, rows: Iterable[Pixels], classes: list[LabelClass], facts: Callable[[], dict[str, Any]]
) -> list[int]:
    """From the top down, with each class's number of pixels returned. The `facts` are asked for when all is written."""
    counts = np.zeros(256, np.int64)

    def tiles() -> Iterator[Pixels]:
        for band in _regrouped(rows):
            for left in range(0, like.width, TILE):
                counts[:] += np.bincount((tile := band[:, left : left + TILE]).ravel(), minlength=256)
                yield np.ascontiguousarray(tile)

    with replacing(path) as file:
        tifffile.imwrite(
            file,
            tiles(),
            shape=(like.height, like.width),
            dtype=np.uint8,
            bigtiff=like.height * like.width > PLAIN_TIFF_BYTES,
            tile=(TILE, TILE),
            compression="zlib",
            compressionargs={"level": 3},
            photometric="palette",
            colormap=np.array(palette(classes), np.uint16).reshape(256, 3).T * 257,
            extratags=[*like.geography, (NODATA_TAG, "s", 0, str(VOID), True)],
            description="{}",
            metadata=None,
            maxworkers=1,
        )
        file.flush()
        class_pixels = counts[: len(classes)].tolist()
        tifffile.tiffcomment(file.name, json.dumps(facts() | {"class_pixels": class_pixels}))
    return class_pixels


def geotiff_facts(path: Path) -> dict[str, Any]:
    """What `write_geotiff` was given, with `size` and `class_pixels`; nothing for any other file."""
    with suppress(ThriftsegError, ValueError, TypeError), open_tiff(path) as tiff:
        return json.loads(tiff.description) | {"size": (tiff.height, tiff.width)}
    return {}


def _regrouped(rows: Iterable[Pixels]) -> Iterator[Pixels]:
    """A tile's height at a time."""
    waiting: list[Pixels] = []
    for part in rows:
        joined = np.concatenate([*waiting, part])
        whole = len(joined) // TILE * TILE
        yield from (joined[top : top + TILE] for top in range(0, whole, TILE))
        waiting = [joined[whole:]]
    yield from (rest for rest in waiting if len(rest))
