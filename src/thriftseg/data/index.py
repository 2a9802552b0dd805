"""What lies beside the packs: each image's split, fold and group. A split is a choice of a pack's images, made here."""

import math

from thriftseg.data.packs import Pack
from thriftseg.data.sampling.samples import Subset, Whole
from thriftseg.formats.card import Bands, ValueRanges
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.records import Record
from thriftseg.formats.splits import Split
from thriftseg.runtime.workspace import IMAGES, MASKS, POOL, WEAK_LABELS

PIXELS, ORIGINAL_FILES = IMAGES / "pixels", IMAGES / "files"
SCALED_MASKS, ORIGINAL_MASKS, WEAK_MASKS = MASKS / "scaled", MASKS / "originals", WEAK_LABELS / "scaled"
POOL_PIXELS = POOL / "pixels"
LABELLED_INDEX, POOL_INDEX = MASKS / "index.json", POOL / "index.json"


class LabelledImage(Record):
    name: str
    digest: str
    split: Split
    group: int
    """Within a split, frames of one video or slices of one patient share it."""
    sparse: bool
    class_pixels: list[int]


class Fold(Record):
    held_out: list[int]
    barred: list[int]
    """Labelled images that must not teach the fold's model: the held-out ones, and those that are too like them."""
    barred_pool: list[int]


class LabelledIndex(Record):
    images: list[LabelledImage]
    """In the order of the packs."""
    classes: list[LabelClass]
    value_ranges: ValueRanges
    bands: Bands = Bands()
    tile_side: int | None = None
    """The short side of the images, if they are tiles of a map and nearly all alike in that."""
    test_set: str
    """A hash of the test images and their masks, whatever their names and the study's settings."""
    split_hash: str
    """Of val and test, as they are stored."""
    folds: list[Fold] = []
    """With folds, every image is for training, and the folds' held-out images serve as both val and test."""

    def numbers(self, split: Split, most: int | None = None) -> list[int]:
        """With `most`, evenly spread."""
        numbers = [number for number, image in enumerate(self.images) if image.split == split]
        numbers = numbers or [number for fold in self.folds for number in fold.held_out]
        return numbers[:: math.ceil(len(numbers) / most) if most else 1]

    def taught(self, fold: int | None) -> list[int]:
        """The labelled images that may teach a fold's model, or the model that is handed over."""
        barred = set(() if fold is None else self.folds[fold].barred)
        return [number for number in self.numbers("train") if number not in barred]

    def taught_pool(self, fold: int | None) -> Subset:
        whole, barred = pool(), set(() if fold is None else self.folds[fold].barred_pool)
        return Subset(whole.samples, [number for number in whole.numbers if number not in barred])

    def is_sparse(self, split: Split) -> bool:
        """Whether it has no full mask."""
        return all(self.images[number].sparse for number in self.numbers(split))

    def held_out(self, split: Split) -> Subset:
        """With the masks at their own size, against which scores are taken."""
        return Subset(Whole(Pack(PIXELS), Pack(ORIGINAL_MASKS)), self.numbers(split))


class Notes(Record):
    """What `split` tells the report. They lie apart from the packs, so that no training depends on them."""

    notes: list[str]


class PoolIndex(Record):
    splits: list[Split]


def pool(only: Split | None = None) -> Subset:
    """The pool's own val and test serve only pre-training; they hold nothing of the labelled val and test."""
    splits = PoolIndex.read(POOL_INDEX).splits
    return Subset(Whole(Pack(POOL_PIXELS)), [number for number, split in enumerate(splits) if only in (None, split)])
