"""Weak-to-strong consistency on the unlabelled pool, after UniMatch V2 (Yang et al. 2025)."""

import copy
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from thriftseg.data.sampling.augment import Augmentation, strong_colours
from thriftseg.data.sampling.mixing import cutmix
from thriftseg.data.sampling.noise import uniform
from thriftseg.data.sampling.samples import Key, Samples
from thriftseg.formats.labels import PADDING, VOID
from thriftseg.losses.reduction import batch_mean
from thriftseg.losses.segmentation import segmentation_losses
from thriftseg.methods.consistency.settings import Consistency
from thriftseg.methods.supervised.task import FinetuningSetup, SupervisedTask
from thriftseg.models.networks.base import Network
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.resizing import resize
from thriftseg.training.averaging import follow
from thriftseg.training.task import Batch, Step


@dataclass
class _WithUnlabelled:
    """Each labelled crop brings a crop of a random pool image, and two distortions of that."""

    labelled: Samples
    pool: Samples
    crop: Augmentation
    distort: Augmentation

    def __len__(self) -> int:
        return len(self.labelled)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        pick, crop, first, second = np.random.default_rng([key[1], 1]).integers(2**30, size=4).tolist()
        image = self.pool[pick % len(self.pool), 0]["image"]
        weak = self.crop(crop, image=image, mask=np.zeros(image.shape[:2], np.uint8))
        strong = np.stack([self.distort(seed, image=weak["image"])["image"] for seed in (first, second)])
        return {**self.labelled[key], "weak": weak["image"], "padding": weak["mask"] == PADDING, "strong": strong}


class ConsistencyTask(SupervisedTask):
    """`network` is the teacher, a moving average of the student. It is the one that is scored and saved."""

    method: Consistency

    def __init__(self, method: Consistency, setup: FinetuningSetup) -> None:
        super().__init__(method, setup)
        self.student = cast(Foundation, copy.deepcopy(self.network))
        self.network.eval().requires_grad_(False)
        distort, pool = strong_colours(self.recipe.size), setup.pool() or setup.train
        self.training_samples = _WithUnlabelled(self.training_samples, pool, self.augmentation(), distort)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.eval()
        return self

    def learner(self) -> Network:
        return self.student

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        supervised = super().forward(batch, step)["loss"]
        with torch.no_grad():
            coarse, size = self.network.coarse(self.normalise(batch["weak"])), batch["weak"].shape[1:3]
            # An image at a time, since a batch's full-size logits of many classes would fill a GPU.
            best = [resize(logits, *size).float().softmax(1).max(1) for logits in coarse.split(1)]
            confidence, labels = (torch.cat(parts) for parts in zip(*best, strict=True))
            labels = labels.byte().masked_fill(confidence < self.method.confidence, VOID)
            labels = labels.masked_fill(batch["padding"], PADDING)
        views = [cutmix(batch["strong"][:, side], labels, batch["seed"], side) for side in (0, 1)]
        strong, labels = (torch.cat(parts) for parts in zip(*views, strict=True))
        images = self.normalise(strong)
        features = self.student.features(images)
        logits = self.student.decode(features * _complementary_dropout(batch["seed"], features.shape[1]), images)
        confident = (labels < PADDING).sum((1, 2)) / (labels != PADDING).sum((1, 2)).clamp(min=1)
        share = batch_mean(confident, step.total)
        unsupervised = segmentation_losses(logits, labels, step.total)[0] * share
        return {"loss": (supervised + unsupervised) / 2, "unsupervised": unsupervised, "confident_share": share}

    def after_step(self, step: Step) -> None:
        follow(self.network.state_dict(), self.student.state_dict(), self.method.ema_decay, step.number)


def _complementary_dropout(seeds: Tensor, channels: int) -> Tensor:
    """(2B, channels, 1, 1): each view keeps the channels that the other drops. Half of the images keep all."""
    first = torch.where(uniform(seeds, 2, 1) < 0.5, 2.0 * (uniform(seeds, 3, channels) < 0.5), 1)
    return torch.cat([first, 2 - first])[..., None, None]


TASK = ConsistencyTask
