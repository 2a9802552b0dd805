"""The unlabelled pool as a student sees it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from thriftseg.data.catalog import SPLITS
from thriftseg.data.packs import Pack
from thriftseg.data.sampling.samples import Joined, Key, Samples, Subset, Whole
from thriftseg.records import Record

LESSON_FILE = "lesson.json"
MASKS_PACK = "masks"
MOST_REPEATS = 4


class Lesson(Record):
    """Lies beside the pack of pseudo-labels."""

    teacher: str
    numbers: list[int]
    """Of the labelled images, in `whole_pool`."""
    classes: list[list[int]]
    """Those that cover a noticeable part of each."""


def whole_pool(packs: Path) -> Samples:
    """The pool's own val and test serve only pre-training; they hold nothing of the labelled val and test."""
    return Joined(*(Whole(Pack(packs / "pool" / split)) for split in SPLITS))


@dataclass
class _PseudoLabelled:
    images: Samples
    masks: Pack

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        return {**self.images[key], "mask": self.masks[key[0]]}


def with_pseudo_labels(labelled: Samples, pool: Samples, folder: Path, labelled_share: float) -> Samples:
    lesson = Lesson.read(folder / LESSON_FILE)
    taught = Subset(_PseudoLabelled(Subset(pool, lesson.numbers), Pack(folder / MASKS_PACK)), _balanced(lesson.classes))
    repeats = math.ceil(len(taught) * labelled_share / (1 - labelled_share) / len(labelled))
    return Joined(taught, *[labelled] * repeats)


def _balanced(classes: list[list[int]]) -> list[int]:
    """Each image's number, repeated by the root of how rare its rarest class is: mIoU weighs all classes alike."""
    images_with = np.bincount([label for present in classes for label in present], minlength=1)
    rarest = np.array([images_with[present].min(initial=len(classes)) for present in classes])
    repeats = np.sqrt(np.percentile(rarest, 90) / rarest).round().clip(1, MOST_REPEATS)
    return np.repeat(np.arange(len(classes)), repeats.astype(int)).tolist()
