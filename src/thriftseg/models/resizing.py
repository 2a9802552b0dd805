"""Resizing maps in a way that an exported graph can repeat at any size."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F


def nearest_multiple(length: int, multiple: int) -> int:
    # sym_max, unlike max, lets an exported graph do this for any size.
    return cast(int, torch.sym_max((length + multiple // 2) // multiple, 1)) * multiple


def resize(maps: Tensor, height: int, width: int) -> Tensor:
    # An exported graph serves every size, so it cannot take the shortcut.
    if not torch.compiler.is_exporting() and maps.shape[-2:] == (height, width):
        return maps
    return F.interpolate(maps, size=(height, width), mode="bilinear", align_corners=False)


def stretch_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Stretched rather than padded, so that a strided map covers the image exactly and lines up with it at any size."""
    height, width = images.shape[-2:]
    return resize(images, nearest_multiple(height, multiple), nearest_multiple(width, multiple))
