"""From a caller's array to what a network takes."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from thriftseg.data.bit_depth import FURTHEST_REACH, kind_of, span_of, to_eight_bits
from thriftseg.data.catalog import Pixels
from thriftseg.data.images import upright_values
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import ValueRanges


def as_rgb(image: ArrayLike, ranges: ValueRanges) -> Tensor:
    """(3, H, W) uint8 from a Pillow image or an RGB, RGBA or grey array, sharing its memory where it can."""
    pixels = as_trained(upright_values(image) if isinstance(image, Image.Image) else _checked(image, ranges), ranges)
    if not pixels.flags.writeable or not pixels.flags.c_contiguous or min(pixels.strides) < 0:
        pixels = pixels.copy()
    return torch.from_numpy(pixels).permute(2, 0, 1)


def _checked(image: ArrayLike, ranges: ValueRanges) -> NDArray:
    """Other types than these say nothing of their scale: floats may end at 1 or at 255."""
    values = np.asarray(image)
    channels = values.shape[2] if values.ndim == 3 else 1 if values.ndim == 2 else None
    trained_on = (values.dtype.kind == "f" or values.dtype == np.int16) and getattr(ranges, kind_of(values))
    if not (values.dtype in (np.uint8, np.uint16) or trained_on) or channels not in (1, 3, 4) or not values.size:
        raise ThriftsegError(
            "an image must be a uint16 or uint8 array of shape (height, width, 3) in RGB order, (height, width, 4) or "
            f"(height, width), not {values.dtype} of shape {values.shape}"
        )
    return np.atleast_3d(values)[..., :3]


def as_trained(values: NDArray, ranges: ValueRanges) -> Pixels:
    """Refuses an image that the training's range would turn mostly black or white."""
    if values.dtype != np.uint8 and (ends := getattr(ranges, kind_of(values))):
        span = span_of(values)
        if span.low > ends[1] or span.high < ends[0] or span.high > ends[1] + FURTHEST_REACH * (ends[1] - ends[0]):
            raise ThriftsegError(
                f"its values are {span.low:g} to {span.high:g}, but the model was trained on {ends[0]:g} to {ends[1]:g}"
            )
    return to_eight_bits(values, ranges)


def rescale(image: Tensor, size: tuple[int, int]) -> Tensor:
    """(3, H, W) uint8, antialiased."""
    if image.shape[1:] == size:
        return image
    # Through this view torch sees a channels-last batch, for which it has a vectorised kernel.
    batch = image.permute(1, 2, 0)[None].permute(0, 3, 1, 2)
    return F.interpolate(batch, size, mode="bilinear", antialias=True)[0]
