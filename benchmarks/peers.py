"""The peers, as a competent user would write them."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import albumentations as A
import cv2
import numpy as np
import pytorch_msssim
import torch
import torch.nn.functional as F
from albumentations.pytorch import ToTensorV2
from PIL import Image
from pytorch_toolbelt.losses import JaccardLoss
from torch.utils.data import DataLoader, RandomSampler

from benchmarks.bench import DEVICE, ON_GPU, TIMED_STEPS, WARMUP_STEPS, mixed_precision, now
from thriftseg.formats.labels import VOID
from thriftseg.runtime.hardware import fixed_shapes
from thriftseg.runtime.host import usable_cores

MEAN, STD = (0.451, 0.429, 0.399), (0.278, 0.276, 0.291)
SIZE = 256


def read_rgb(file: Path) -> np.ndarray:
    return cv2.cvtColor(cv2.imread(str(file)), cv2.COLOR_BGR2RGB)


def basic_augmentation() -> list:
    return [A.RandomResizedCrop((SIZE, SIZE), scale=(0.25, 1)), A.HorizontalFlip(), A.ColorJitter()]


def to_tensor() -> list:
    return [A.Normalize(MEAN, STD), ToTensorV2()]


@dataclass
class Files:
    """Decodes a JPEG for every sample."""

    files: list[Path]
    prepare: Callable

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int):
        return self.prepare(self.files[number])


class WithMask:
    def __init__(self) -> None:
        self.transform = A.Compose(basic_augmentation() + to_tensor())

    def __call__(self, file: Path):
        mask = np.array(Image.open(file.parents[1] / "SegmentationClass" / f"{file.stem}.png"))
        sample = self.transform(image=read_rgb(file), mask=mask)
        return sample["image"], sample["mask"].long()


class WithCutouts:
    """Coarse cutout with albumentations. It has no per-channel holes, so each channel gets a call of its own."""

    HOLES = round(SIZE**2 / 2 / 9**2)

    def __init__(self) -> None:
        self.augment, self.finish = A.Compose(basic_augmentation()), A.Compose(to_tensor())
        self.fill = [round(255 * value) for value in MEAN]
        self.whole, *self.channels = (
            A.CoarseDropout((self.HOLES, self.HOLES), (2, 16), (2, 16), fill=fill, p=1)
            for fill in (tuple(self.fill), *self.fill)
        )

    def __call__(self, file: Path):
        truth = self.augment(image=read_rgb(file))["image"]
        if random.random() < 0.5:
            corrupted = self.whole(image=truth)["image"]
        else:
            corrupted = np.dstack([cut(image=truth[..., n].copy())["image"] for n, cut in enumerate(self.channels)])
        return self.finish(image=corrupted)["image"], self.finish(image=truth)["image"]


def loader(files: Files, batch_size: int, batches: int, workers: int | None = None) -> DataLoader:
    return DataLoader(
        files,
        batch_size,
        sampler=RandomSampler(files, num_samples=batch_size * batches),
        num_workers=usable_cores() - 1 if workers is None else workers,
        pin_memory=ON_GPU,
    )


@fixed_shapes()
def speed(model, loss_of, files: Files, batch_size: int, optimiser=None, *, tuned: bool = False) -> float:
    """Images a second. `tuned` adds autocast, channels-last and the fused optimiser."""
    layout = torch.channels_last if tuned else torch.contiguous_format
    model.to(DEVICE, memory_format=layout).train()
    optimiser = optimiser or torch.optim.Adam(model.parameters(), 3e-3, fused=tuned or None)
    # More batches than are used, so that the workers are as busy while it is timed as in a long run.
    batches = itertools.islice(loader(files, batch_size, 2 * (WARMUP_STEPS + TIMED_STEPS)), WARMUP_STEPS + TIMED_STEPS)
    for step, (inputs, targets) in enumerate(batches, 1):
        inputs, targets = inputs.to(DEVICE, non_blocking=True), targets.to(DEVICE, non_blocking=True)
        with mixed_precision() if tuned else torch.autocast(DEVICE.type, enabled=False):
            loss = loss_of(model, inputs.contiguous(memory_format=layout), targets)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        if step == WARMUP_STEPS:
            started = now()
        ended = now() if step == WARMUP_STEPS + TIMED_STEPS else None
    return TIMED_STEPS * batch_size / (ended - started)


def toolbelt_jaccard(model, images, masks):
    """Toolbelt's loss has no ignore_index, so void pixels are zeroed in the probabilities and the one-hot truth."""
    probabilities, known = model(images).softmax(1), (masks != VOID)[:, None]
    truth = F.one_hot(masks * known[:, 0], probabilities.shape[1]).permute(0, 3, 1, 2)
    return JaccardLoss("multilabel", from_logits=False, smooth=1e-3)(
        (probabilities * known).contiguous(), (truth * known).contiguous()
    )


def l1_and_ms_ssim(model, corrupted, truth, mean=MEAN, std=STD):
    mean, std = (truth.new_tensor(values).view(3, 1, 1) for values in (mean, std))
    restored, truth = model(corrupted) * std + mean, truth * std + mean
    return F.l1_loss(restored, truth) + 1 - pytorch_msssim.ms_ssim(restored, truth, data_range=1)
