"""Pre-training by distillation: a U-Net learns a frozen vision transformer's patch features. It needs no labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thriftseg.data.sampling.augment import Augmentation, resized_crops
from thriftseg.data.sampling.samples import Key, Samples, Subset
from thriftseg.losses.reduction import batch_mean, full_precision
from thriftseg.methods.distill.settings import Distill
from thriftseg.methods.distill.teacher import Teacher
from thriftseg.methods.pretraining import PretrainingSetup, PretrainingTask
from thriftseg.models.networks.unet import WIDTHS, UNet
from thriftseg.models.resizing import resize
from thriftseg.training.task import Batch, Step

MEASURED_IMAGES = 64
"""So many give the features' statistics, and so many of a held-out split are scored."""
FINEST_STRIDE = 8
PLACES = 250
"""The steps in which a pixel's place along its image is written into a byte."""


@dataclass
class WithFeatures:
    """A crop, and the same part of its image's features on a grid of `cells`, mirrored and turned alike."""

    images: Samples
    files: list[Path]
    augmentation: Augmentation
    cells: int

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        image = self.images[key]["image"]
        down, across = (((np.arange(side) + 0.5) * PLACES / side).round().astype(np.uint8) for side in image.shape[:2])
        # As a mask, each pixel's place goes through whatever moves the pixels.
        crop = self.augmentation(key[1], image=image, mask=np.dstack(np.meshgrid(across, down)))
        places = cv2.resize(crop["mask"].astype(np.float32), (self.cells, self.cells), interpolation=cv2.INTER_AREA)
        features = torch.from_numpy(np.load(self.files[key[0]])).permute(2, 0, 1)[None].float()
        grid = torch.from_numpy(places)[None] * (2 / PLACES) - 1
        sampled = F.grid_sample(features, grid, padding_mode="border", align_corners=False)[0]
        return {"image": crop["image"], "features": sampled.permute(1, 2, 0).half().numpy(), "seed": key[1]}


class DistillTask(PretrainingTask):
    parts = ("encoder", "decoder")
    network: UNet
    method: Distill

    def __init__(self, method: Distill, setup: PretrainingSetup) -> None:
        super().__init__(method, setup)
        assert setup.teacher
        self.teacher = Teacher(setup.teacher, method.teacher_side, setup.architecture.bands)
        channels = self.teacher.network.encoder.channels
        self.network = UNet(setup.architecture.encoder, setup.architecture.bands, channels)
        # The decoder's last map is narrow, so the wider ones before it are taught too.
        widths = self.network.decoder.channels, *WIDTHS[:-1]
        self.heads = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in widths)
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    def for_training(self, images: Samples) -> Samples:
        samples = self._with_features(images)
        patches = [torch.from_numpy(np.load(file)).flatten(0, 1) for file in samples.files[:MEASURED_IMAGES]]
        std, self.mean = torch.std_mean(torch.cat(patches).float(), 0)
        self.std = std + torch.finfo().eps
        return samples

    def for_validation(self, images: Samples) -> Samples:
        return self._with_features(Subset(images, range(min(len(images), MEASURED_IMAGES))))

    def _with_features(self, images: Samples) -> WithFeatures:
        size, patch = self.setup.size, self.teacher.network.size_multiple
        cells = min(size // FINEST_STRIDE, self.method.teacher_side // patch)
        return WithFeatures(images, self.teacher.files(images), resized_crops(size, self.setup.overhead), cells)

    def parameter_groups(self) -> list[dict[str, Any]]:
        rest = [value for name, value in self.named_parameters() if not name.startswith("network.encoder.")]
        return [{"params": rest}, {"params": self.network.encoder.parameters(), "lr": self.method.encoder_rate}]

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        levels = self.network.decoder.levels(self.network.maps(self.normalise(batch["image"])))
        targets = ((batch["features"].float() - self.mean) / self.std).permute(0, 3, 1, 2)
        distances = []
        for level, head in zip(levels, [*self.heads, self.network.head], strict=True):
            side = min(level.shape[-1], targets.shape[-1])
            predicted = head(resize(level, side, side))
            with full_precision(predicted):
                cosines = F.cosine_similarity(predicted.float(), F.adaptive_avg_pool2d(targets, side))
            distances.append(1 - cosines.mean((1, 2)))
        means = batch_mean(torch.stack(distances, 1), step.total)
        return {"loss": means.mean(), "encoder_distance": means[0], "decoder_distance": means[-1]}


TASK = DistillTask
