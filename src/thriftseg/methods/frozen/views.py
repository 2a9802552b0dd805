"""The views of an image whose features are cached: the only augmentation that a frozen encoder can afford."""

import math
import zlib
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from thriftseg.data.catalog import Pixels
from thriftseg.data.resize import resize_image, resize_labels
from thriftseg.formats.card import Scale
from thriftseg.inference.logits import tile_spans, tile_unit
from thriftseg.inference.pixels import rescale
from thriftseg.methods.frozen.settings import ZOOMS
from thriftseg.models.feature_cache import CachedFoundation
from thriftseg.models.normaliser import Normaliser

Spans = tuple[tuple[int, int], ...]
"""A tile's patches, down and across."""
PLAIN_VIEWS = 2
"""Later ones have other colours too."""
GAMMA, BRIGHTNESS, TINT = 0.25, 0.2, 0.05
"""How far their logarithms change at the most."""


class View(NamedTuple):
    features: Path
    image: Pixels
    mask: Pixels
    """Both as finely as the decoder takes them."""


class Viewer(NamedTuple):
    cached: CachedFoundation
    normalise: Normaliser
    scale: Scale
    overhead: bool

    def tiles(self, image: Pixels, mask: Pixels, view: int, zoom: float | None = None) -> Iterator[View]:
        """One for all but a large image."""
        patch, decoder = self.cached.size_multiple, self.cached.network.decoder
        # After the first view, which is as predicted, each overhead image has turns of its own; eight show all.
        own = zlib.crc32(image[0].tobytes() + image[len(image) // 2].tobytes())
        turns = (own + view // 2 if view % 2 else 1 + (own + view // 2) % 3) * (self.overhead and view > 0)
        image, mask = (np.ascontiguousarray(np.rot90(a[:, ::-1] if view % 2 else a, turns)) for a in (image, mask))
        size = self.cached.working_size(self.scale, *mask.shape)
        rows, columns = (math.ceil((zoom or ZOOMS[view % len(ZOOMS)]) * (side // patch)) for side in size)
        # As `predict` resizes, so that scoring finds the first view's features cached.
        scaled = rescale(torch.tensor(image).permute(2, 0, 1), (rows * patch, columns * patch)).permute(1, 2, 0).numpy()
        scaled = scaled if view < PLAIN_VIEWS else _recoloured(scaled, np.random.default_rng([own, view]))
        shown = resize_image(scaled, rows * decoder.pixels, columns * decoder.pixels)
        labels = resize_labels(mask, rows * decoder.cells, columns * decoder.cells)
        tiles = self._predicted_tiles if view == 0 and zoom is None else self._plain_tiles
        for spans in tiles(rows, columns):
            whole, pixels, cells = (
                tuple(slice(start * unit, end * unit) for start, end in spans)
                for unit in (patch, decoder.pixels, decoder.cells)
            )
            tile = self.normalise(torch.tensor(scaled[whole], device=self.normalise.mean.device)[None])
            yield View(self.cached.cache.file_of(tile[0]), shown[pixels], labels[cells])

    def _plain_tiles(self, rows: int, columns: int) -> Iterator[Spans]:
        return patch_tiles(rows, columns, self.cached.tile_side // self.cached.size_multiple)

    def _predicted_tiles(self, rows: int, columns: int) -> Iterator[Spans]:
        """They overlap, but scoring needs these very ones."""
        patch, side = self.cached.size_multiple, self.cached.tile_side
        if not self.cached.needs_tiles((rows * patch, columns * patch)):
            return self._plain_tiles(rows, columns)
        spans = (tile_spans(length * patch, side, tile_unit(patch)) for length in (rows, columns))
        return product(*([(start // patch, end // patch) for start, end in axis] for axis in spans))


def _recoloured(image: Pixels, random: np.random.Generator) -> Pixels:
    bands = image.shape[2]
    gamma, gains = (
        random.uniform(-GAMMA, GAMMA),
        random.uniform(-BRIGHTNESS, BRIGHTNESS) + random.uniform(-TINT, TINT, bands),
    )
    table = (np.linspace(0, 1, 256)[:, None] ** np.exp(gamma) * np.exp(gains)).clip(0, 1)
    return (255 * table).round().astype(np.uint8)[image, np.arange(bands)]


def patch_tiles(rows: int, columns: int, side: int) -> Iterator[Spans]:
    counts = (1, 1) if rows * columns <= side**2 else (math.ceil(rows / side), math.ceil(columns / side))
    down, across = (np.linspace(0, n, count + 1).astype(int) for n, count in zip((rows, columns), counts, strict=True))
    return product(pairwise(down.tolist()), pairwise(across.tolist()))
