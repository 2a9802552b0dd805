"""From coarse logits to full-size results, a window at a time so that memory does not grow with the image."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from thriftseg import crf
from thriftseg.data.bands import visible_bands
from thriftseg.inference.logits import Logits, Window

STRIP_VALUES = 8_000_000
CRF_CORE = 512
CRF_MARGIN = 96
"""Context on each side of a window: about one and a half of the appearance kernel's 67 px."""


def _neighbours(span: slice, length: int, coarse_length: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For each pixel of `span`: the coarse cells before and after it, and how far it lies between them."""
    centres = torch.arange(span.start, span.stop, dtype=torch.float64) + 0.5
    positions = (centres * (coarse_length / length) - 0.5).clamp(0, coarse_length - 1)
    before = positions.long()
    after = (before + 1).clamp(max=coarse_length - 1)
    return before.to(device), after.to(device), (positions - before).float().to(device)


class Strip:
    """Some rows of the bilinear upsampling of logits to `size`."""

    def __init__(self, logits: Logits, size: tuple[int, int], rows: slice) -> None:
        self.rows, self._width = rows, size[1]
        above, below, share = _neighbours(rows, size[0], logits.shape[1], torch.device("cpu"))
        top = int(above[0])
        self.coarse = logits.rows(top, int(below[-1]) + 1)
        self._above, self._below, self._share = (x.to(self.coarse.device) for x in (above - top, below - top, share))

    def logits(self, columns: slice | None = None, classes: Tensor | None = None) -> Tensor:
        coarse = (self.coarse if classes is None else self.coarse[classes]).contiguous()
        left, right, share = _neighbours(columns or slice(0, self._width), self._width, coarse.shape[2], coarse.device)
        shape = (*coarse.shape[:2], -1)
        wide = coarse.gather(2, left.expand(shape)).lerp_(coarse.gather(2, right.expand(shape)), share)
        # Rows are picked from all classes' rows end to end: along the first axis, a CPU copies them whole.
        firsts = torch.arange(len(wide), device=wide.device)[:, None] * wide.shape[1]
        above, below = (
            wide.flatten(0, 1).index_select(0, (firsts + rows).flatten()) for rows in (self._above, self._below)
        )
        shape = len(wide), len(self._share), -1
        return above.view(shape).lerp_(below.view(shape), self._share[:, None])

    def labels(self) -> Tensor:
        classes = _contenders(self.coarse)
        return classes.to(torch.uint8).take(top_class(self.logits(classes=classes)).long())

    def confidence(self, rows: slice) -> float:
        """The likeliest class's probability at the coarse cells, summed as if over these rows of the image."""
        cells = self.coarse.contiguous().softmax(0).amax(0).mean(1)
        by_row = cells[self._above].lerp(cells[self._below], self._share)
        return float(by_row[rows.start - self.rows.start : rows.stop - self.rows.start].sum()) * self._width


def _contenders(coarse: Tensor) -> Tensor:
    """The classes that may win somewhere: most images hold few, and only those need upsampling.

    Between four cells a logit stays within its values at them, so a class loses there if its highest value is below
    another's lowest.
    """
    highest = lowest = coarse - coarse.amax(0)
    for axis in (1, 2):
        if (pairs := coarse.shape[axis] - 1) > 0:
            highest = torch.maximum(highest.narrow(axis, 0, pairs), highest.narrow(axis, 1, pairs))
            lowest = torch.minimum(lowest.narrow(axis, 0, pairs), lowest.narrow(axis, 1, pairs))
    always_loses = (highest - lowest.amax(0)).amax((1, 2)) < 0
    return (~always_loses).nonzero()[:, 0]


def top_class(scores: Tensor) -> Tensor:
    """argmax over the first axis of (C, H, W), for which torch's own CPU kernel is not vectorised."""
    if scores.device.type != "cpu":
        return scores.argmax(0)
    planes = scores.numpy()
    best = planes[0].copy()
    winners = torch.zeros(best.shape, dtype=torch.uint8)
    for number in range(1, len(planes)):
        torch.maximum(winners, torch.from_numpy(planes[number] > best).view(torch.uint8) * number, out=winners)
        np.maximum(best, planes[number], out=best)
    return winners


def strips(logits: Logits, size: tuple[int, int]) -> Iterator[Strip]:
    height, width = size
    step = max(STRIP_VALUES // (logits.shape[0] * width), 1)
    for top in range(0, height, step):
        yield Strip(logits, size, slice(top, min(top + step, height)))


def _crf_windows(length: int) -> list[tuple[slice, slice]]:
    """(the part that is kept, that part with its context)"""
    count = 1 if length <= CRF_CORE + 2 * CRF_MARGIN else -(-length // CRF_CORE)
    edges = [length * index // count for index in range(count + 1)]
    return [
        (slice(start, end), slice(max(start - CRF_MARGIN, 0), min(end + CRF_MARGIN, length)))
        for start, end in pairwise(edges)
    ]


def label_pixels(logits: Logits, size: tuple[int, int], guide: Window | None) -> tuple[Tensor, float]:
    """(H, W) uint8 class numbers, and the mean confidence."""
    labels, confidence = torch.empty(size, dtype=torch.uint8), 0.0
    for rows, part, summed in label_rows(logits, size, guide):
        labels[rows] = part
        confidence += summed
    return labels, confidence / labels.numel()


def label_rows(logits: Logits, size: tuple[int, int], guide: Window | None) -> Iterator[tuple[slice, Tensor, float]]:
    """Some rows, their labels and their summed confidence. A dense CRF refines them if there is a `guide`."""
    if guide is None:
        yield from ((strip.rows, strip.labels(), strip.confidence(strip.rows)) for strip in strips(logits, size))
        return
    for rows, seen_rows in _crf_windows(size[0]):
        strip, labels = Strip(logits, size, seen_rows), torch.empty(rows.stop - rows.start, size[1], dtype=torch.uint8)
        for columns, seen_columns in _crf_windows(size[1]):
            colours = guide[:, seen_rows, seen_columns][visible_bands(guide.shape[0])].permute(1, 2, 0)
            refined = top_class(crf.refine(colours, strip.logits(seen_columns).softmax(0)))
            refined = refined[rows.start - seen_rows.start :, columns.start - seen_columns.start :]
            labels[:, columns] = refined[: len(labels), : columns.stop - columns.start]
        yield rows, labels, strip.confidence(rows)
