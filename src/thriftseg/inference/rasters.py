"""Predicts a large TIFF by windows, so that memory grows with its width and not with its area."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from thriftseg.data.bands import channels_of, chosen_bands
from thriftseg.data.bit_depth import kind_of, own_range, span_of, to_eight_bits, trained_ends
from thriftseg.data.catalog import Pixels
from thriftseg.data.images import Stored
from thriftseg.data.tiff import Tiff
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import ModelCard
from thriftseg.formats.labels import VOID
from thriftseg.inference.pixels import as_model_sees, rescale
from thriftseg.inference.segmenter import Segmenter
from thriftseg.inference.upsampling import label_rows

LEAST_PIXELS = 50_000_000
"""A smaller file is read whole."""
LONGEST_SIDE = 100_000
READ_ROWS = 512
SAMPLED_PLACES, SAMPLED_ROWS = 9, 16


def is_large(tiff: Tiff) -> bool:
    if max(tiff.height, tiff.width) > LONGEST_SIDE and tiff.height * tiff.width > LEAST_PIXELS:
        raise ThriftsegError(f"has a side above the limit of {LONGEST_SIDE:,} pixels; cut it into parts")
    return tiff.height * tiff.width > LEAST_PIXELS and tiff.orientation == 1


class Raster:
    """A few of its rows settle, for all windows alike, what its bands and values mean."""

    def __init__(self, tiff: Tiff, card: ModelCard) -> None:
        self.tiff, self._bands, self._ranges = tiff, card.bands, card.value_ranges
        tops = np.linspace(0, max(tiff.height - SAMPLED_ROWS, 0), SAMPLED_PLACES + 2).astype(int)[1:-1].tolist()
        values = np.concatenate([tiff.shown(top, min(top + SAMPLED_ROWS, tiff.height)) for top in tops])
        sample = Stored(values, tiff.has_alpha, tiff.nodata)
        as_model_sees(sample, card)  # which refuses what the model can't take
        if values.dtype != np.uint8 and not trained_ends(values, self._ranges):
            own = own_range(span_of(sample.chosen(card.bands), tiff.nodata))
            self._ranges = self._ranges.model_copy(update={kind_of(values): own})
        self._is_transparent = channels_of(values, tiff.has_alpha).is_transparent

    def pixels(self, top: int, bottom: int) -> Pixels:
        return to_eight_bits(chosen_bands(self.tiff.shown(top, bottom), self.tiff.has_alpha, self._bands), self._ranges)

    def with_nodata(self, labels: Iterator[Pixels]) -> Iterator[Pixels]:
        """`labels` are all rows, from the top down."""
        top, known = 0, np.zeros((0, self.tiff.width), bool)
        for part in labels:
            if self.tiff.nodata is not None or self._is_transparent:
                while len(known) < len(part):
                    values = self.tiff.shown(top, top := min(top + READ_ROWS, self.tiff.height))
                    known = np.concatenate([known, lacks_data(values, self.tiff.nodata, self._is_transparent)])
                part, known = np.where(known[: len(part)], np.uint8(VOID), part), known[len(part) :]
            yield part


def lacks_data(values: np.ndarray, nodata: float | None, is_transparent: bool) -> np.ndarray:
    lacking = values[..., -1] == 0 if is_transparent else np.zeros(values.shape[:2], bool)
    if nodata is not None:
        bands = (values[..., band] for band in range(values.shape[2] - is_transparent))
        lacking |= np.logical_and.reduce([np.isnan(band) if math.isnan(nodata) else band == nodata for band in bands])
    return lacking


class Scaled:
    """A raster at another size, of which only the rows that were last asked for are kept."""

    def __init__(self, raster: Raster, bands: int, size: tuple[int, int]) -> None:
        self._raster, self.shape = raster, (bands, *size)
        self._kept: tuple[tuple[int, int], Tensor] | None = None

    def __getitem__(self, part: tuple[slice, slice, slice]) -> Tensor:
        rows = part[1].indices(self.shape[1])[:2]
        if not self._kept or self._kept[0] != rows:
            self._kept = None
            self._kept = rows, torch.from_numpy(self._rows(*rows)).permute(2, 0, 1)
        return self._kept[1][part[0], :, part[2]]

    def _rows(self, top: int, bottom: int) -> Pixels:
        """Across and then down, with the filter of `rescale`."""
        (bands, height, width), stored = self.shape, self._raster.tiff.height
        step = stored / height
        reach = 0 if step == 1 else math.ceil(step) + 1
        first, last = max(math.floor(top * step) - reach, 0), min(math.ceil(bottom * step) + reach, stored)
        edges = [first, *range((first // READ_ROWS + 1) * READ_ROWS, last, READ_ROWS), last]
        narrow = np.empty((last - first, width, bands), np.uint8)
        for start, end in pairwise(edges):
            part = torch.from_numpy(self._raster.pixels(start, end)).permute(2, 0, 1)
            narrow[start - first : end - first] = rescale(part, (end - start, width)).permute(1, 2, 0).numpy()
        if step == 1:
            return narrow
        box = 0, top * step - first, width * bands, min(bottom * step, stored) - first
        picture = Image.fromarray(narrow.reshape(len(narrow), -1))
        return np.array(picture.resize((box[2], bottom - top), Image.Resampling.BILINEAR, box)).reshape(
            -1, width, bands
        )


class RasterPrediction:
    """Iterating gives the mask from the top down. `confidence` is whole at the end."""

    def __init__(self, segmenter: Segmenter, raster: Raster, *, flip: bool, crf: bool) -> None:
        self._size, bands = (raster.tiff.height, raster.tiff.width), segmenter.card.architecture.bands
        working = segmenter.network.working_size(segmenter.card.scale, *self._size)
        self._logits = segmenter.logits(Scaled(raster, bands, working), flip)
        self._guide = Scaled(raster, bands, self._size) if crf else None
        self.confidence = 0.0

    def __iter__(self) -> Iterator[Pixels]:
        for _, labels, summed in label_rows(self._logits, self._size, self._guide):
            self.confidence += summed / math.prod(self._size)
            yield labels.cpu().numpy()
