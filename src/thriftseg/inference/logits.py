"""An image's logits at the network's stride, whole or in tiles."""

import math
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from thriftseg.models.networks.base import COARSEST_STRIDE
from thriftseg.models.resizing import resize

OVERLAP = 128


class Logits(Protocol):
    shape: tuple[int, int, int]

    def rows(self, top: int, bottom: int) -> Tensor:
        """(C, bottom - top, W). Read from the top of the image down: earlier rows may be forgotten."""


class WholeLogits:
    def __init__(self, logits: Tensor) -> None:
        self._logits = logits
        self.shape = (logits.shape[0], logits.shape[1], logits.shape[2])

    def rows(self, top: int, bottom: int) -> Tensor:
        return self._logits[:, top:bottom]


def tile_spans(length: int, side: int, unit: int) -> list[tuple[int, int]]:
    """Overlapping (start, end) of about equal length and about `side` at the most, starting at multiples of `unit`."""
    overlap = math.ceil(OVERLAP / unit) * unit
    if length <= max(side, overlap):
        return [(0, length)]
    count = math.ceil((length - overlap) / max(side - overlap, unit))
    step = math.ceil((length - overlap) / count / unit) * unit
    return [(start, min(start + step + overlap, length)) for start in range(0, length - overlap, step)]


class TiledLogits:
    """Overlapping tiles, each fading out towards its edges. Only the rows of tiles being read are in memory."""

    def __init__(self, image: Tensor, run: Callable[[Tensor], Tensor], side: int, size_multiple: int) -> None:
        """`image` is (3, H, W), with sides that are multiples of `COARSEST_STRIDE`; `run` gives a tile's logits."""
        self._image, self._run = image, run
        _, height, width = image.shape
        # All tiles share the encoder's grid: a convolutional one's deepest cells, or a transformer's patches.
        unit = 32 if 32 % size_multiple == 0 else math.lcm(COARSEST_STRIDE, size_multiple)
        self._row_spans, self._column_spans = tile_spans(height, side, unit), tile_spans(width, side, unit)
        first_height, first_width = self._row_spans[0][1], self._column_spans[0][1]
        first = run(image[:, :first_height, :first_width])
        self._first: Tensor | None = first
        own_stride = max(first_width // first.shape[2], 1)
        self._stride = min(2 ** int(math.log2(own_stride)), COARSEST_STRIDE)
        self._device = first.device
        self._strips: dict[int, Tensor] = {}
        self.shape = (first.shape[0], height // self._stride, width // self._stride)

    def rows(self, top: int, bottom: int) -> Tensor:
        sums = self._zeros(bottom - top)
        for span in self._row_spans:
            start, end = (edge // self._stride for edge in span)
            if end <= top:
                self._strips.pop(start, None)
            elif start < bottom:
                if start not in self._strips:
                    self._strips[start] = self._strip(*span)
                first, last = max(top, start), min(bottom, end)
                sums[:, first - top : last - top] += self._strips[start][:, first - start : last - start]
        return sums[:-1].div_(sums[-1])

    def _zeros(self, rows: int) -> Tensor:
        """Room for weighted sums of logits, and in a last channel for the sum of the weights."""
        return torch.zeros(self.shape[0] + 1, rows, self.shape[2], device=self._device)

    def _strip(self, top: int, bottom: int) -> Tensor:
        # toolbelt brings OpenCV with it, which a training that tiles nothing need not wait for.
        from pytorch_toolbelt.inference.tiles import compute_pyramid_patch_weight_loss

        height = (bottom - top) // self._stride
        sums = self._zeros(height)
        for left, right in self._column_spans:
            logits = self._run(self._image[:, top:bottom, left:right]) if self._first is None else self._first
            self._first = None
            columns = slice(left // self._stride, right // self._stride)
            width = columns.stop - columns.start
            weight = torch.from_numpy(compute_pyramid_patch_weight_loss(height, width)[0]).to(logits)
            sums[:-1, :, columns].addcmul_(resize(logits[None], height, width)[0], weight)
            sums[-1, :, columns] += weight
        return sums
