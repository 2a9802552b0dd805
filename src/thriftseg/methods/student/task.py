"""Training on the real labels and on those that the best model gave the pool."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from thriftseg.data.index import pool
from thriftseg.data.packs import Pack
from thriftseg.data.sampling.mixing import cutmix
from thriftseg.data.sampling.samples import Crops, Joined, Key, Samples, Subset
from thriftseg.formats.records import Record
from thriftseg.methods.student.settings import Student
from thriftseg.methods.supervised.task import FinetuningSetup, SupervisedTask
from thriftseg.runtime.workspace import PSEUDO_LABELS
from thriftseg.training.task import Batch, Step

PSEUDO_INDEX, PSEUDO_MASKS = "index.json", "masks"
MOST_REPEATS = 4


def pseudo_folder(fold: int | None) -> Path:
    """Each fold has a teacher of its own, which never saw its held-out images."""
    return PSEUDO_LABELS / ("" if fold is None else f"fold-{fold}")


class PseudoLabels(Record):
    """Lies beside the pack of pseudo-labels."""

    teacher: str
    numbers: list[int]
    """Of the labelled images, in the whole pool."""
    classes: list[list[int]]
    """Those that cover a noticeable part of each."""


@dataclass
class _PseudoLabelled:
    images: Samples
    masks: Pack

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        return {**self.images[key], "mask": self.masks[key[0]]}


class StudentTask(SupervisedTask):
    def __init__(self, method: Student, setup: FinetuningSetup) -> None:
        super().__init__(method, setup)
        folder, share = pseudo_folder(setup.fold), method.labelled_share
        if (index := PseudoLabels.read(folder / PSEUDO_INDEX)).numbers:
            labelled = _PseudoLabelled(Subset(pool(), index.numbers), Pack(folder / PSEUDO_MASKS))
            taught = Subset(labelled, _balanced(index.classes))
            repeats = math.ceil(len(taught) * share / (1 - share) / len(setup.train))
            self.training_samples = Crops(Joined(taught, *[setup.train] * repeats), self.augmentation())

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        images, masks = cutmix(batch["image"], batch["mask"], batch["seed"], 0)
        return super().forward(batch | {"image": images, "mask": masks}, step)


def _balanced(classes: list[list[int]]) -> list[int]:
    """Each image's number, repeated by the root of how rare its rarest class is: mIoU weighs all classes alike."""
    images_with = np.bincount([label for present in classes for label in present], minlength=1)
    rarest = np.array([images_with[present].min(initial=len(classes)) for present in classes])
    repeats = np.sqrt(np.percentile(rarest, 90) / rarest).round().clip(1, MOST_REPEATS)
    return np.repeat(np.arange(len(classes)), repeats.astype(int)).tolist()


TASK = StudentTask
