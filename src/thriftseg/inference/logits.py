"""An image's logits at the network's stride, whole or in tiles."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from thriftseg.models.networks.base import COARSEST_STRIDE
from thriftseg.models.resizing import resize

OVERLAP = 128
Whole = TypeVar("Whole", int, Tensor)
"""A whole number; in an exported graph, which can take no branch, a tensor."""


class Window(Protocol):
    """A (bands, H, W) image of which parts can be had: a tensor, or a file that is read as they are asked for."""

    @property
    def shape(self) -> Sequence[int]: ...

    def __getitem__(self, part: tuple[slice, slice, slice], /) -> Tensor: ...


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


def tile_unit(size_multiple: int) -> int:
    """All tiles share the encoder's grid: a convolutional one's deepest cells, or a transformer's patches."""
    return 32 if 32 % size_multiple == 0 else math.lcm(COARSEST_STRIDE, size_multiple)


def tile_layout(length: Whole, side: Whole, unit: int) -> tuple[Whole, Whole, Whole]:
    """How many tiles, the step between them, and their length."""
    overlap = math.ceil(OVERLAP / unit) * unit
    covered = at_least(length - overlap, 1)
    step = _rounded_up(_rounded_up(covered, _rounded_up(covered, at_least(side - overlap, unit))), unit) * unit
    return _rounded_up(covered, step), step, step + overlap


def at_least(number: Whole, least: int) -> Whole:
    return (number + least + abs(number - least)) // 2


def _rounded_up(over: Whole, under: Whole | int) -> Whole:
    return (over + under - 1) // under


def tile_spans(length: int, side: int, unit: int) -> list[tuple[int, int]]:
    """Overlapping (start, end) of about equal length and about `side` at the most, starting at multiples of `unit`."""
    count, step, tile = tile_layout(length, side, unit)
    return [(start, min(start + tile, length)) for start in range(0, count * step, step)]


def blending_stride(tile: Tensor, logits: Tensor) -> int:
    return min(2 ** int(math.log2(max(tile.shape[-1] // logits.shape[-1], 1))), COARSEST_STRIDE)


def fading(height: int, width: int) -> Tensor:
    """A tile's weights, which fall from its centre to its edges and average 1."""
    down, across = (torch.arange(side) + 0.5 for side in (height, width))
    to_centre = ((down - height / 2)[:, None].square() + (across - width / 2).square()).sqrt()
    to_edge = (
        torch.minimum(down.minimum(height - down)[:, None], across.minimum(width - across)).square() + 0.25
    ).sqrt()
    weights = to_edge / (to_centre + to_edge)
    return weights / weights.mean()


class TiledLogits:
    """Overlapping tiles, each fading out towards its edges. Only the rows of tiles being read are in memory."""

    def __init__(self, image: Window, run: Callable[[Tensor], Tensor], side: int, size_multiple: int) -> None:
        """`image`'s sides are multiples of `COARSEST_STRIDE`; `run` gives a tile's logits."""
        self._image, self._run = image, run
        _, height, width = image.shape
        unit = tile_unit(size_multiple)
        self._row_spans, self._column_spans = tile_spans(height, side, unit), tile_spans(width, side, unit)
        first = run(tile := image[:, : self._row_spans[0][1], : self._column_spans[0][1]])
        self._first: Tensor | None = first
        self._stride = blending_stride(tile, first)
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
        height = (bottom - top) // self._stride
        sums = self._zeros(height)
        for left, right in self._column_spans:
            logits = self._run(self._image[:, top:bottom, left:right]) if self._first is None else self._first
            self._first = None
            columns = slice(left // self._stride, right // self._stride)
            width = columns.stop - columns.start
            weight = fading(height, width).to(logits)
            sums[:-1, :, columns].addcmul_(resize(logits[None], height, width)[0], weight)
            sums[-1, :, columns] += weight
        return sums
