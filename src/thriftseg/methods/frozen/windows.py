"""Windows of cached features. They are read from disk as they are needed, so memory doesn't grow with the labels."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.samples import Key
from thriftseg.formats.labels import PADDING
from thriftseg.models.networks.guided_upsampling import CELLS
from thriftseg.runtime.workspace import state_folder


class View(NamedTuple):
    place: tuple[int, int]
    """The image's number and the view's, by which views are ordered."""
    features: Path
    image: Pixels
    mask: Pixels
    """Both have a pixel for each of the decoder's cells."""


class Windows:
    """Squares of `patches` patches at the most."""

    def __init__(self, views: Iterable[View], patches: int) -> None:
        self._views = []
        with tempfile.TemporaryFile(dir=state_folder("features")) as file:
            for place, features, image, mask in views:
                cells = np.dstack([image, mask])
                self._views.append((place, features, file.tell(), cells.shape))
                file.write(cells.tobytes())
            file.flush()
            self._cells = np.asarray(np.memmap(file, np.uint8, "r"))
        self._views.sort()
        # The few smallest views are padded, so that one thumbnail doesn't shrink every window.
        sides = sorted(min(shape[:2]) // CELLS for *_, shape in self._views)
        self.patches = min(patches, sides[len(sides) // 4])

    def __len__(self) -> int:
        return len(self._views)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        _, file, start, shape = self._views[key[0]]
        features, cells = np.load(file, mmap_mode="r"), np.ndarray(shape, np.uint8, self._cells, start)
        top, left = np.random.default_rng(key[1]).integers(
            np.maximum(features.shape[:2], self.patches) - self.patches + 1
        )
        window = np.array(features[top : top + self.patches, left : left + self.patches])
        cells = cells[tuple(slice(edge * CELLS, (edge + self.patches) * CELLS) for edge in (top, left))]
        image, mask = cells[..., :-1], cells[..., -1]
        rows, columns = (self.patches - side for side in window.shape[:2])
        if rows or columns:
            lacking = (0, rows * CELLS), (0, columns * CELLS)
            window = np.pad(window, ((0, rows), (0, columns), (0, 0)), "edge")
            image, mask = np.pad(image, (*lacking, (0, 0)), "edge"), np.pad(mask, lacking, constant_values=PADDING)
        return {"features": window, "image": image, "mask": mask, "seed": key[1]}
