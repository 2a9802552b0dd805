"""A frozen encoder's features, kept on disk by what went in. Every seed, budget and arm shares them."""

import copy
import hashlib
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thriftseg.models.conversion import accelerate
from thriftseg.models.networks.base import Network
from thriftseg.models.networks.foundation import Foundation
from thriftseg.runtime.files import remove_unused, replacing
from thriftseg.runtime.hardware import autocast, autocast_dtype
from thriftseg.runtime.workspace import state_folder


class CachedFoundation(Network):
    """Predicts as `network` does, whose encoder made the cache and must no longer change."""

    def __init__(self, network: Foundation, cache: "FeatureCache") -> None:
        super().__init__()
        self.network, self.size_multiple, self.tile_side = network, network.size_multiple, network.tile_side
        self.cache = cache

    def coarse(self, images: Tensor) -> Tensor:
        features = torch.from_numpy(np.stack([np.load(self.cache.file_of(image)) for image in images]))
        return self.network.decode(features.to(images.device).permute(0, 3, 1, 2), images)


class Caching(CachedFoundation):
    """Fills the cache with what a prediction would need, and predicts nothing."""

    def coarse(self, images: Tensor) -> Tensor:
        for image in images:
            self.cache.file_of(image)
        return images[:, :1, :: self.size_multiple, :: self.size_multiple]


class FeatureCache:
    def __init__(self, network: Foundation, bands: int, device: torch.device) -> None:
        self.encoder, self.in_openvino = network.encoder, False
        sharing = {id(weight): weight for weight in network.parameters()}  # only the modules are swapped
        if device.type == "cpu" and accelerate(quicker := copy.deepcopy(network, sharing), bands):
            self.encoder, self.in_openvino = quicker.encoder, True
        self._folder = state_folder("features")
        # What the encoder makes of one small image stands for its weights, its code and its arithmetic.
        shape = bands, 3 * network.size_multiple, 4 * network.size_multiple
        probe = torch.randn(shape, generator=torch.Generator().manual_seed(0))
        self._identity = hashlib.sha256(self._compute(probe.to(device)).data)
        remove_unused(self._folder)

    def file_of(self, image: Tensor) -> Path:
        """(h, w, channels) of a normalised (bands, H, W) image; alone, as a batch's size can change the last bits."""
        key = self._identity.copy()
        key.update(repr(image.shape).encode())
        key.update(image.permute(1, 2, 0).contiguous().cpu().numpy().data)
        file = self._folder / f"{key.hexdigest()}.npy"
        if file.exists():
            file.touch()
        else:
            features = self._compute(image)
            with replacing(file, shared=True) as partial:
                np.save(partial, features)
        return file

    @torch.no_grad()
    def _compute(self, image: Tensor) -> NDArray[np.float16]:
        with autocast(image.device, autocast_dtype(image.device)):
            features = self.encoder(image[None].contiguous(memory_format=torch.channels_last))[0]
        return features.permute(1, 2, 0).half().contiguous().cpu().numpy()


def shuffled(numbers: Sequence[int]) -> list[int]:
    """In an order of its own, so that trainings side by side each compute a share and find the rest cached."""
    return random.SystemRandom().sample(numbers, len(numbers))
