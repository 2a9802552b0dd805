"""Mask files, read into the values that they store."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Pixels
from thriftseg.data.images import open_image, pending_orientation, turn_upright
from thriftseg.errors import ThriftsegError


def read_index_mask(path: Path) -> Pixels:
    """(H, W) from a palette or grey file whose values already are class numbers and VOID."""
    with open_image(path) as image:
        if image.mode not in ("P", "L"):
            raise ThriftsegError(f"{path}: should be a palette or 8-bit grey mask of class numbers, not {image.mode}")
        orientation = pending_orientation(image)
        return turn_upright(np.array(image), orientation)


def runs_of(mask: NDArray) -> tuple[NDArray, NDArray]:
    """The value and length of each unbroken stretch, in reading order. Masks have far fewer runs than pixels."""
    flat = mask.ravel()
    bounds = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    return flat[bounds[:-1]], np.diff(bounds)
