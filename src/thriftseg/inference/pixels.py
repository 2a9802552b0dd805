"""From a caller's array to what a network takes."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from thriftseg.errors import ThriftsegError


def as_rgb(image: ArrayLike) -> Tensor:
    """(3, H, W) uint8 from an RGB, RGBA or grey array, sharing its memory where it can."""
    pixels = np.asarray(image.convert("RGB") if isinstance(image, Image.Image) else image)
    channels = pixels.shape[2] if pixels.ndim == 3 else 1 if pixels.ndim == 2 else None
    if pixels.dtype != np.uint8 or channels not in (1, 3, 4) or not pixels.size:
        raise ThriftsegError(
            "an image must be a uint8 array of shape (height, width, 3) in RGB order, (height, width, 4) or "
            f"(height, width), not {pixels.dtype} of shape {pixels.shape}"
        )
    pixels = np.repeat(np.atleast_3d(pixels), 3, axis=2) if channels == 1 else pixels[..., :3]
    if not pixels.flags.writeable or not pixels.flags.c_contiguous or min(pixels.strides) < 0:
        pixels = pixels.copy()
    return torch.from_numpy(pixels).permute(2, 0, 1)


def rescale(image: Tensor, size: tuple[int, int]) -> Tensor:
    """(3, H, W) uint8, antialiased."""
    if image.shape[1:] == size:
        return image
    # Through this view torch sees a channels-last batch, for which it has a vectorised kernel.
    batch = image.permute(1, 2, 0)[None].permute(0, 3, 1, 2)
    return F.interpolate(batch, size, mode="bilinear", antialias=True)[0]
