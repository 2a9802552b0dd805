"""Training a foundation model's decoder on features that are computed once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thriftseg import workspace
from thriftseg.console import Progress
from thriftseg.data.catalog import Pixels
from thriftseg.data.resize import resize_image, resize_labels
from thriftseg.data.sampling.samples import Key, Samples
from thriftseg.hardware import default_device
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.card import ModelCard
from thriftseg.models.feature_cache import CachedFoundation
from thriftseg.models.foundation import Foundation
from thriftseg.models.foundation_upsampling import CELLS
from thriftseg.models.network import Network
from thriftseg.plan.stages import FinetunePlan
from thriftseg.tasks.segmentation import SegmentationTask
from thriftseg.tasks.task import Batch

MIRRORED_ZOOM = 2 / 3
"""Mirrored views are smaller too: they add variety at under half the cost."""


@dataclass(frozen=True)
class _View:
    features: NDArray[np.float16]
    image: Pixels
    mask: Pixels
    """Both have a pixel for each of the decoder's cells."""


@dataclass
class _Windows:
    """Square windows of `patches` patches."""

    views: list[_View]
    patches: int

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        view = self.views[key[0]]
        features = view.features
        top, left = np.random.default_rng(key[1]).integers(np.array(features.shape[:2]) - self.patches + 1)
        cells = tuple(slice(start * CELLS, (start + self.patches) * CELLS) for start in (top, left))
        window = features[top : top + self.patches, left : left + self.patches]
        return {"features": window, "image": view.image[cells], "mask": view.mask[cells], "seed": key[1]}


class FrozenTask(SegmentationTask):
    network: Foundation

    def __init__(self, plan: FinetunePlan, card: ModelCard, network: Network, train: Samples, val: Samples) -> None:
        super().__init__(plan, card, network, train, val)
        self.validation_samples, self.validation_batch_size, self.whole_images = val, 1, True
        self.network.encoder.requires_grad_(False)
        self.to(default_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        cached = CachedFoundation(self.network, workspace.state_folder("features"), default_device())
        self._segmenter = Segmenter(card, cached, default_device())
        views: list[_View] = []
        with Progress("Computing features", len(train)) as progress:
            for number in range(len(train)):
                views += self._views(cached, **train[number, 0])
                progress.advance()
        smallest = min(min(view.mask.shape) for view in views) // CELLS
        self.training_samples = _Windows(views, min(plan.recipe.size // network.size_multiple, smallest))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return super().parameter_groups()[:1]

    def logits(self, batch: Batch) -> Tensor:
        return self.network.decode(batch["features"].permute(0, 3, 1, 2), self.normalise(batch["image"]))

    def segmenter(self) -> Segmenter:
        return self._segmenter

    def _views(self, cached: CachedFoundation, image: Pixels, mask: Pixels) -> Iterator[_View]:
        patch = cached.size_multiple
        for turn in range(self.plan.frozen_views or 1):
            pixels, labels = (_turned(array, turn, self.plan.overhead) for array in (image, mask))
            zoom = MIRRORED_ZOOM if turn % 2 else 1
            rows, columns = (math.ceil(zoom * (side // patch)) for side in self._segmenter.working_size(*labels.shape))
            scaled = resize_image(pixels, rows * patch, columns * patch)
            small = resize_image(scaled, rows * CELLS, columns * CELLS)
            labels = resize_labels(labels, rows * CELLS, columns * CELLS)
            for spans in _tiles(rows, columns, cached.tile_side // patch):
                large, cells = (tuple(slice(a * unit, b * unit) for a, b in spans) for unit in (patch, CELLS))
                tile = self.normalise(torch.tensor(scaled[large], device=self.device)[None])
                yield _View(cached.features(tile[0]), small[cells], labels[cells])


def _turned(array: Pixels, turn: int, overhead: bool) -> Pixels:
    """Odd turns are mirrored. Only overhead images have more than two."""
    return np.ascontiguousarray(np.rot90(array[:, :: -1 if turn % 2 else 1], turn // 2 * overhead))


def _tiles(rows: int, columns: int, side: int) -> Iterator[tuple[tuple[int, int], ...]]:
    """Each tile's spans of patches, down and across."""
    counts = (1, 1) if rows * columns <= side**2 else (math.ceil(rows / side), math.ceil(columns / side))
    down, across = (np.linspace(0, n, count + 1).astype(int) for n, count in zip((rows, columns), counts, strict=True))
    return product(pairwise(down.tolist()), pairwise(across.tolist()))
