"""What the loader's workers make of packs. A sample depends on its number and seed alone."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Protocol

from thriftseg.data.packs import Pack
from thriftseg.data.resize import centre_square, resize_image, resize_labels

if TYPE_CHECKING:  # albumentations brings torch, which a stage that only reads the index does without
    from thriftseg.data.sampling.augment import Augmentation

Key = tuple[int, int]
"""A sample's number, and the seed of all that is random about it."""


class Samples(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, key: Key) -> dict[str, Any]: ...


@dataclass
class Subset:
    samples: Samples
    numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        return self.samples[self.numbers[key[0]], key[1]]


class Joined:
    def __init__(self, *parts: Samples) -> None:
        self._parts = parts
        self._starts = list(accumulate(map(len, parts), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, key: Key) -> dict[str, Any]:
        part = bisect_right(self._starts, key[0]) - 1
        return self._parts[part][key[0] - self._starts[part], key[1]]


@dataclass
class Whole:
    """Images and masks as they are stored."""

    images: Pack
    masks: Pack | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        packs = {"image": self.images, "mask": self.masks}
        return {name: pack[key[0]] for name, pack in packs.items() if pack is not None}


@dataclass
class Crops:
    source: Samples
    augmentation: "Augmentation"

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        return {**self.augmentation(key[1], **self.source[key]), "seed": key[1]}


@dataclass
class CentreCrops:
    source: Samples
    size: int

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        resizers = {"image": resize_image, "mask": resize_labels}
        squares = {name: resizers[name](centre_square(a), self.size, self.size) for name, a in self.source[key].items()}
        return {**squares, "seed": key[1]}


@dataclass
class TwoViews:
    source: Samples
    views: tuple["Augmentation", "Augmentation"]

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        image = self.source[key]["image"]
        first, second = (view(2 * key[1] + side, image=image)["image"] for side, view in enumerate(self.views))
        return {"first": first, "second": second, "seed": key[1]}
