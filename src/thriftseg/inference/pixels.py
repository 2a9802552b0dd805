"""From a caller's array to what a network takes."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from thriftseg.data.bands import Channels, chosen_bands
from thriftseg.data.bit_depth import FURTHEST_REACH, band_spans, span_of, to_eight_bits, trained_ends
from thriftseg.data.catalog import Pixels
from thriftseg.data.images import Stored, stored_in
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Bands, ModelCard, ValueRanges


def as_tensor(image: ArrayLike, ranges: ValueRanges, bands: Bands) -> Tensor:
    """(bands, H, W) uint8 from a Pillow image or an array, sharing its memory where it can."""
    values = stored_in(image).chosen(bands) if isinstance(image, Image.Image) else _checked(image, ranges, bands)
    pixels = as_trained(values, ranges)
    if not pixels.flags.writeable or not pixels.flags.c_contiguous or min(pixels.strides) < 0:
        pixels = pixels.copy()
    return torch.from_numpy(pixels).permute(2, 0, 1)


def _checked(image: ArrayLike, ranges: ValueRanges, bands: Bands) -> NDArray:
    """Other types than these say nothing of their scale: floats may end at 1 or at 255."""
    values = np.asarray(image)
    channels = values.shape[2] if values.ndim == 3 else 1 if values.ndim == 2 else 0
    trained_on = (values.dtype.kind == "f" or values.dtype in (np.int16, np.int32)) and trained_ends(values, ranges)
    fits = channels == bands.count or Channels(channels, False, False).fit(bands)
    if not (values.dtype in (np.uint8, np.uint16) or trained_on) or not fits or not values.size:
        shapes = "(height, width, 3) in RGB order, (height, width, 4) or (height, width)"
        raise ThriftsegError(
            "an image must be a uint16 or uint8 array of shape "
            f"{shapes if bands.stored == 3 else f'(height, width, {bands.count})'}, "
            f"not {values.dtype} of shape {values.shape}"
        )
    return values if channels == bands.count else chosen_bands(np.atleast_3d(values), False, bands)


def as_trained(values: NDArray, ranges: ValueRanges, nodata: float | None = None) -> Pixels:
    """Refuses an image that the training's range would turn mostly black or white in every band."""
    if values.dtype != np.uint8 and (trained := trained_ends(values, ranges)):
        spans = band_spans(values, nodata) if len(trained) > 1 else [span_of(values, nodata)]
        if all(
            span.low > high or span.high < low or span.high > high + FURTHEST_REACH * (high - low)
            for span, (low, high) in zip(spans, trained, strict=True)
        ) and (nodata is None or (values != nodata).any()):
            (_, least, most), (low, high) = spans[0], trained[0]
            raise ThriftsegError(
                f"its values are {least:g} to {most:g}, but the model was trained on {low:g} to {high:g}"
            )
    return to_eight_bits(values, ranges, nodata)


def as_model_sees(stored: Stored, card: ModelCard) -> Pixels:
    return as_trained(stored.chosen(card.bands), card.value_ranges, stored.nodata)


def rescale(image: Tensor, size: tuple[int, int]) -> Tensor:
    """(bands, H, W) uint8, antialiased."""
    if image.shape[1:] == size:
        return image
    # Through this view torch sees a channels-last batch, for which it has a vectorised kernel.
    batch = image.permute(1, 2, 0)[None].permute(0, 3, 1, 2)
    return F.interpolate(batch, size, mode="bilinear", antialias=True)[0]
