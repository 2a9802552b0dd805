"""Training a foundation model's decoder on features that are computed once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from thriftseg.data.sampling.noise import uniform
from thriftseg.inference.segmenter import Segmenter
from thriftseg.methods.frozen.settings import Frozen
from thriftseg.methods.frozen.views import View, Viewer
from thriftseg.methods.frozen.windows import Windows
from thriftseg.methods.supervised.task import FinetuningSetup, SupervisedTask
from thriftseg.models.feature_cache import CachedFoundation, FeatureCache, shuffled
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.storage import is_encoders
from thriftseg.runtime.console import Progress
from thriftseg.runtime.hardware import default_device
from thriftseg.training.launch import is_launched
from thriftseg.training.task import Batch, Step

Shared = TypeVar("Shared")
MEASURED_WINDOWS = 64
COARSER_WEIGHT = 0.5
"""Of the loss on a decoder's coarser logits, which keeps the patches from leaving the work to the small CNN."""
CONTRAST, BRIGHTNESS, TINT = 0.2, 0.4, 0.1
"""How far the decoder's own look at the image changes from step to step; the last two in standard deviations."""


class FrozenTask(SupervisedTask):
    network: Foundation
    training_samples: Any

    def __init__(self, method: Frozen, setup: FinetuningSetup) -> None:
        super().__init__(method, setup)
        card, device, train = setup.card, default_device(), setup.train
        self.validation_samples, self.validation_batch_size, self.whole_images = setup.val, 1, True
        self.network.encoder.requires_grad_(False)
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        cache = self.once("cache", partial(FeatureCache, self.network, card.architecture.bands, device))
        self.viewer = Viewer(CachedFoundation(self.network, cache), self.normalise, card.scale, setup.overhead)
        self._segmenter = Segmenter(card, self.viewer.cached, device)
        numbers = train.numbers if len(setup.val) else range(len(train.samples))  # with folds, each needs most of them
        self.training_samples = self.once("windows", partial(self.windows, numbers, self._views)).of(train.numbers)
        for number in shuffled(range(len(setup.val) * is_launched())):
            self._segmenter.predict(setup.val[number, 0]["image"])
        self._fix_normalisation()

    def once(self, name: str, make: Callable[[], Shared]) -> Shared:
        """For all of the stage's trainings."""
        if name not in self.setup.shared:
            self.setup.shared[name] = make()
        return self.setup.shared[name]

    def windows(self, numbers: Sequence[int], views_of: Callable[[int], Iterator[View]]) -> Windows:
        def views() -> Iterator[tuple[tuple[int, int], View]]:
            with Progress("Computing features", len(numbers)) as progress:
                for number in shuffled(numbers):
                    yield from (((number, place), view) for place, view in enumerate(views_of(number)))
                    progress.advance()

        return Windows(views(), self.recipe.size // self.network.size_multiple, self.network.decoder.cells)

    def _views(self, number: int) -> Iterator[View]:
        sample = self.setup.train.samples[number, 0]
        for view in range(self.method.cached_views):
            yield from self.viewer.tiles(sample["image"], sample["mask"], view)

    def _fix_normalisation(self) -> None:
        """The features never change, and a batch of a few windows would measure them badly."""
        samples, norm = self.training_samples, self.network.decoder.norm
        numbers = np.linspace(0, len(samples) - 1, MEASURED_WINDOWS).round().astype(int).tolist()
        patches = np.concatenate([samples[number, seed]["features"][::2, ::2] for seed, number in enumerate(numbers)])
        variance, mean = torch.var_mean(torch.from_numpy(patches).float(), (0, 1))
        norm.load_state_dict({"running_mean": mean, "running_var": variance}, strict=False)
        norm.eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.network.decoder.norm.eval()
        return self

    def parameter_groups(self) -> list[dict[str, Any]]:
        return super().parameter_groups()[:1]

    def learnt_state(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not is_encoders(name.partition(".")[2])}

    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        images = _jittered(self.normalise(batch["image"]), batch["seed"])
        *coarser, logits = self.network.levels(batch["features"].permute(0, 3, 1, 2), images)
        losses = self.losses(logits, batch, step)
        for level in coarser:
            losses["loss"] = losses["loss"] + COARSER_WEIGHT * self.label_losses(level, batch, step)[0]
        return losses

    def segmenter(self) -> Segmenter:
        return self._segmenter


def _jittered(images: Tensor, seeds: Tensor) -> Tensor:
    contrast, brightness, *tints = (2 * uniform(seeds, 0, 2 + images.shape[1], 1, 1) - 1).split(1, 1)
    return images * (1 + CONTRAST * contrast) + (BRIGHTNESS * brightness + TINT * torch.cat(tints, 1))


TASK = FrozenTask
