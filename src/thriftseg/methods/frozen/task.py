"""Training a foundation model's decoder on features that are computed once."""

import math
import random
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thriftseg.data.catalog import Pixels
from thriftseg.data.resize import resize_image, resize_labels
from thriftseg.data.sampling.samples import Key
from thriftseg.formats.labels import PADDING
from thriftseg.inference.segmenter import Segmenter
from thriftseg.methods.frozen.settings import Frozen
from thriftseg.methods.supervised.task import FinetuningSetup, SupervisedTask
from thriftseg.models.feature_cache import CachedFoundation
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.networks.guided_upsampling import CELLS
from thriftseg.runtime.console import Progress
from thriftseg.runtime.hardware import default_device
from thriftseg.training.launch import is_launched
from thriftseg.training.task import Batch

MIRRORED_ZOOM = 2 / 3
"""Mirrored views are smaller too: they add variety at under half the cost."""


@dataclass(frozen=True)
class _View:
    features: NDArray[np.float16]
    image: Pixels
    mask: Pixels
    """Both have a pixel for each of the decoder's cells."""

    def at_least(self, patches: int) -> "_View":
        rows, columns = (max(patches - side, 0) for side in self.features.shape[:2])
        if not rows + columns:
            return self
        cells = (0, rows * CELLS), (0, columns * CELLS)
        return _View(
            np.pad(self.features, ((0, rows), (0, columns), (0, 0)), "edge"),
            np.pad(self.image, (*cells, (0, 0)), "edge"),
            np.pad(self.mask, cells, constant_values=PADDING),
        )


@dataclass
class _Windows:
    """Square windows of `patches` patches."""

    views: list[_View]
    patches: int

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        view = self.views[key[0]].at_least(self.patches)
        features = view.features
        top, left = np.random.default_rng(key[1]).integers(np.array(features.shape[:2]) - self.patches + 1)
        cells = tuple(slice(start * CELLS, (start + self.patches) * CELLS) for start in (top, left))
        window = features[top : top + self.patches, left : left + self.patches]
        return {"features": window, "image": view.image[cells], "mask": view.mask[cells], "seed": key[1]}


class FrozenTask(SupervisedTask):
    network: Foundation

    def __init__(self, method: Frozen, setup: FinetuningSetup) -> None:
        super().__init__(method, setup)
        card, train = setup.card, setup.train
        self.validation_samples, self.validation_batch_size, self.whole_images = setup.val, 1, True
        self.network.encoder.requires_grad_(False)
        self.to(default_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        cached = CachedFoundation(self.network, card.architecture.bands, default_device())
        self._segmenter = Segmenter(card, cached, default_device())
        # In an order of its own, so that trainings side by side each compute a share and find the rest cached.
        jobs = [
            *((train, n) for n in range(len(train))),
            *((setup.val, n) for n in range(len(setup.val)) if is_launched()),
        ]
        by_image = {}
        with Progress("Computing features", len(jobs)) as progress:
            for samples, number in random.SystemRandom().sample(jobs, len(jobs)):
                if samples is train:
                    by_image[number] = list(self._views(cached, **train[number, 0]))
                else:
                    self._segmenter.predict(samples[number, 0]["image"])
                progress.advance()
        views = [view for number in range(len(train)) for view in by_image[number]]
        # The few smallest views are padded, so that one thumbnail doesn't shrink every window.
        small = sorted(min(view.features.shape[:2]) for view in views)[len(views) // 4]
        self.training_samples = _Windows(views, min(self.recipe.size // cached.size_multiple, small))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return super().parameter_groups()[:1]

    def logits(self, batch: Batch) -> Tensor:
        return self.network.decode(batch["features"].permute(0, 3, 1, 2), self.normalise(batch["image"]))

    def segmenter(self) -> Segmenter:
        return self._segmenter

    def _views(self, cached: CachedFoundation, image: Pixels, mask: Pixels) -> Iterator[_View]:
        patch = cached.size_multiple
        # Each overhead image starts at a turn of its own, so that even two views of each show every direction.
        first_turn = zlib.crc32(image[0].tobytes() + image[len(image) // 2].tobytes()) % 4
        for view in range(self.method.cached_views):
            mirrored, turns = view % 2 == 1, (first_turn + view // 2 + view % 2) * self.setup.overhead
            pixels, labels = (_turned(array, mirrored, turns) for array in (image, mask))
            zoom = MIRRORED_ZOOM if mirrored else 1
            size = cached.working_size(self.card.scale, *labels.shape)
            rows, columns = (math.ceil(zoom * (side // patch)) for side in size)
            scaled = resize_image(pixels, rows * patch, columns * patch)
            small = resize_image(scaled, rows * CELLS, columns * CELLS)
            labels = resize_labels(labels, rows * CELLS, columns * CELLS)
            for spans in _tiles(rows, columns, cached.tile_side // patch):
                large, cells = (tuple(slice(a * unit, b * unit) for a, b in spans) for unit in (patch, CELLS))
                tile = self.normalise(torch.tensor(scaled[large], device=self.device)[None])
                yield _View(cached.features(tile[0]), small[cells], labels[cells])


def _turned(array: Pixels, mirrored: bool, quarter_turns: int) -> Pixels:
    return np.ascontiguousarray(np.rot90(array[:, ::-1] if mirrored else array, quarter_turns))


def _tiles(rows: int, columns: int, side: int) -> Iterator[tuple[tuple[int, int], ...]]:
    """Each tile's spans of patches, down and across."""
    counts = (1, 1) if rows * columns <= side**2 else (math.ceil(rows / side), math.ceil(columns / side))
    down, across = (np.linspace(0, n, count + 1).astype(int) for n, count in zip((rows, columns), counts, strict=True))
    return product(pairwise(down.tolist()), pairwise(across.tolist()))


TASK = FrozenTask
