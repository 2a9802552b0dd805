"""A mask painted over its image."""

from collections.abc import Sequence

import numpy as np

from thriftseg.data.bands import visible
from thriftseg.data.catalog import Pixels
from thriftseg.formats.labels import LabelClass, palette


def overlay(image: Pixels, mask: Pixels, classes: Sequence[LabelClass]) -> Pixels:
    """(H, W, 3) RGB: each class tints its pixels by half. Black classes and void leave them as they are."""
    colours = np.array(palette(list(classes)), np.uint8).reshape(256, 3)
    tinted = colours.any(axis=1) & (np.arange(256) < len(classes))
    image, painted = visible(image), (colours // 2)[mask]
    painted += image // 2
    np.copyto(painted, image, where=~tinted[mask][..., None])
    return painted.astype(np.uint8, copy=False)
