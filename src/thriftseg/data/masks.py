"""Mask files, read into the values that they store."""

from pathlib import Path

import numpy as np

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
