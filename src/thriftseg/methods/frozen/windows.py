"""Windows of cached features. They are read from disk as they are needed, so memory doesn't grow with the labels."""

import copy
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.samples import Key
from thriftseg.formats.labels import PADDING
from thriftseg.methods.frozen.views import View
from thriftseg.runtime.workspace import state_folder

FOCUSED_SHARE = 0.5
"""Of the windows, those that are put over a class of their view, each as likely, so that small ones are seen."""


class _Stored(NamedTuple):
    place: tuple[int, int]
    """The image's number and the view's."""
    features: Path
    start: int
    image_shape: tuple[int, ...]
    mask_shape: tuple[int, ...]


class Windows:
    """Squares of `patches` patches, each of which has `cells` labels across."""

    def __init__(self, views: Iterable[tuple[tuple[int, int], View]], patches: int, cells: int) -> None:
        self._views, self._cells = [], cells
        with tempfile.TemporaryFile(dir=state_folder("features")) as file:
            for place, (features, image, mask) in views:
                self._views.append(_Stored(place, features, file.tell(), image.shape, mask.shape))
                file.write(image.tobytes() + mask.tobytes())
            file.flush()
            self._bytes = np.asarray(np.memmap(file, np.uint8, "r"))
        self._views.sort()
        # The few smallest views are padded, so that one thumbnail doesn't shrink every window.
        sides = sorted(min(view.mask_shape) // cells for view in self._views)
        self.patches = min(patches, sides[len(sides) // 4])

    def of(self, images: Iterable[int]) -> Self:
        part, chosen = copy.copy(self), set(images)
        part._views = [view for view in self._views if view.place[0] in chosen]
        return part

    def __len__(self) -> int:
        return len(self._views)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        view = self._views[key[0]]
        features = np.load(view.features, mmap_mode="r")
        image: Pixels = np.ndarray(view.image_shape, np.uint8, self._bytes, view.start)
        mask: Pixels = np.ndarray(view.mask_shape, np.uint8, self._bytes, view.start + image.size)
        corner = self._corner(mask, np.random.default_rng(key[1]))
        arrays = {"features": features, "image": image, "mask": mask}
        return {name: self._cut(array, corner, len(array) // len(features)) for name, array in arrays.items()} | {
            "seed": key[1]
        }

    def _corner(self, mask: Pixels, random: np.random.Generator) -> NDArray[np.int64]:
        last = np.maximum(np.array(mask.shape) // self._cells - self.patches, 0)
        if random.random() < FOCUSED_SHARE and len(present := np.flatnonzero(np.bincount(mask.ravel())[:PADDING])):
            cell = np.divmod(random.choice(np.flatnonzero(mask == random.choice(present))), mask.shape[1])
            return np.clip(np.array(cell) // self._cells - random.integers(self.patches, size=2), 0, last)
        return random.integers(last + 1)

    def _cut(self, array: NDArray, corner: NDArray[np.int64], unit: int) -> NDArray:
        window = array[tuple(slice(edge * unit, (edge + self.patches) * unit) for edge in corner)]
        lacking = [(0, self.patches * unit - side) for side in window.shape[:2]]
        if not np.any(lacking):
            return window
        return (
            np.pad(window, lacking, constant_values=PADDING)
            if array.ndim == 2
            else np.pad(window, [*lacking, (0, 0)], "edge")
        )
