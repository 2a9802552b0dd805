"""A frozen encoder's decoder that also learns what its own moving average says of the unlabelled images."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from thriftseg.data.sampling.samples import Key, Samples
from thriftseg.formats.labels import PADDING, VOID
from thriftseg.losses.reduction import full_precision
from thriftseg.methods.frozen.settings import pool_zoom
from thriftseg.methods.frozen.task import FrozenTask
from thriftseg.methods.frozen.views import View
from thriftseg.methods.frozen.windows import Windows
from thriftseg.methods.self_training.settings import SelfTraining
from thriftseg.methods.supervised.task import FinetuningSetup
from thriftseg.models.resizing import resize
from thriftseg.models.storage import is_encoders
from thriftseg.training.averaging import follow
from thriftseg.training.task import Batch, Step

EMA_DECAY = 0.98
TEMPERATURE = 0.07
"""Of the cosine between two patches' features, by which they share their opinions."""


@dataclass
class _WithPool:
    """Each labelled window brings one of a random unlabelled image."""

    labelled: Windows
    pool: Windows

    def __len__(self) -> int:
        return len(self.labelled)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        pick, seed = np.random.default_rng([key[1], 1]).integers(2**30, size=2).tolist()
        return self.labelled[key] | {
            f"pool_{name}": part for name, part in self.pool[pick % len(self.pool), seed].items()
        }


class SelfTrainingTask(FrozenTask):
    method: SelfTraining

    def __init__(self, method: SelfTraining, setup: FinetuningSetup) -> None:
        super().__init__(method, setup)
        self.teacher = copy.deepcopy(self.network, {id(self.network.encoder): self.network.encoder})
        self.teacher.eval().requires_grad_(False)
        if not len(pool := setup.pool()):
            return
        numbers = np.random.default_rng(0).permutation(len(pool.samples))[: method.pool_images].tolist()
        windows = self.once("pool", partial(self.windows, numbers, partial(self._pool_views, pool.samples)))
        if len(allowed := windows.of(pool.numbers)):
            allowed.patches = self.training_samples.patches
            self.training_samples = _WithPool(self.training_samples, allowed)

    def _pool_views(self, pool: Samples, number: int) -> Iterator[View]:
        image = pool[number, 0]["image"]
        return self.viewer.tiles(image, np.full(image.shape[:2], VOID, np.uint8), 0, pool_zoom(self.card.scale))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.eval()
        return self

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        if step.progress < self.method.start or "pool_mask" not in batch:
            return super().forward(batch, step)
        pool = {name.removeprefix("pool_"): part for name, part in batch.items() if name.startswith("pool_")}
        pool["mask"] = self._labels(pool)
        with full_precision(pool["features"]):  # autocast can't join fp16 tensors
            both = {name: torch.cat([batch[name], part]) for name, part in pool.items()}
        return super().forward(both, step)

    @torch.no_grad()
    def _labels(self, pool: Batch) -> Tensor:
        """The mean of the teacher's opinion of a place, and of its opinions of the patches that look like that one."""
        features, size = pool["features"].permute(0, 3, 1, 2), pool["mask"].shape[1:]
        own = resize(self.teacher.decode(features, self.normalise(pool["image"])).float(), *size).softmax(1)
        by_patch, last = F.adaptive_avg_pool2d(own, features.shape[2]), slice(-self.teacher.encoder.channels, None)
        norm = self.teacher.decoder.norm
        looks = F.normalize(
            (pool["features"][..., last].float() - norm.get_buffer("running_mean")[last]).flatten(1, 2), dim=2
        )
        likeness = ((looks @ looks.mT).float() / TEMPERATURE).softmax(2)
        shared = (by_patch.flatten(2) @ likeness.mT).float().view(by_patch.shape)
        confidence, labels = (own + resize(shared, *size)).max(1)
        labels = labels.byte().masked_fill(confidence < 2 * self.method.confidence, VOID)
        return labels.masked_fill(pool["mask"] == PADDING, PADDING)

    def after_step(self, step: Step) -> None:
        teacher = {name: tensor for name, tensor in self.teacher.state_dict().items() if not is_encoders(name)}
        follow(teacher, self.network.state_dict(), EMA_DECAY, step.number)


TASK = SelfTrainingTask
