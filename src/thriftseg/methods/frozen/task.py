"""Training a foundation model's decoder on features that are computed once."""

import math
import random
import zlib
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from thriftseg.data.catalog import Pixels
from thriftseg.data.resize import resize_image, resize_labels
from thriftseg.inference.segmenter import Segmenter
from thriftseg.methods.frozen.settings import Frozen
from thriftseg.methods.frozen.windows import View, Windows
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


class FrozenTask(SupervisedTask):
    network: Foundation

    def __init__(self, method: Frozen, setup: FinetuningSetup) -> None:
        super().__init__(method, setup)
        card = setup.card
        self.validation_samples, self.validation_batch_size, self.whole_images = setup.val, 1, True
        self.network.encoder.requires_grad_(False)
        self.to(default_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        cached = CachedFoundation(self.network, card.architecture.bands, default_device())
        self._segmenter = Segmenter(card, cached, default_device())
        self.training_samples = Windows(self._all_views(cached), self.recipe.size // cached.size_multiple)

    def _all_views(self, cached: CachedFoundation) -> Iterator[View]:
        """In an order of its own, so that trainings side by side each compute a share and find the rest cached."""
        train, val = self.setup.train, self.setup.val
        jobs = [*((train, n) for n in range(len(train))), *((val, n) for n in range(len(val)) if is_launched())]
        with Progress("Computing features", len(jobs)) as progress:
            for samples, number in random.SystemRandom().sample(jobs, len(jobs)):
                if samples is train:
                    for place, parts in enumerate(self._views(cached, **train[number, 0])):
                        yield View((number, place), *parts)
                else:
                    self._segmenter.predict(val[number, 0]["image"])
                progress.advance()

    def parameter_groups(self) -> list[dict[str, Any]]:
        return super().parameter_groups()[:1]

    def logits(self, batch: Batch) -> Tensor:
        return self.network.decode(batch["features"].permute(0, 3, 1, 2), self.normalise(batch["image"]))

    def segmenter(self) -> Segmenter:
        return self._segmenter

    def _views(self, cached: CachedFoundation, image: Pixels, mask: Pixels) -> Iterator[tuple[Path, Pixels, Pixels]]:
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
                yield cached.features_file(tile[0]), small[cells], labels[cells]


def _turned(array: Pixels, mirrored: bool, quarter_turns: int) -> Pixels:
    return np.ascontiguousarray(np.rot90(array[:, ::-1] if mirrored else array, quarter_turns))


def _tiles(rows: int, columns: int, side: int) -> Iterator[tuple[tuple[int, int], ...]]:
    """Each tile's spans of patches, down and across."""
    counts = (1, 1) if rows * columns <= side**2 else (math.ceil(rows / side), math.ceil(columns / side))
    down, across = (np.linspace(0, n, count + 1).astype(int) for n, count in zip((rows, columns), counts, strict=True))
    return product(pairwise(down.tolist()), pairwise(across.tolist()))


TASK = FrozenTask
