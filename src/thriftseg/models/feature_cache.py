"""A frozen encoder's features, kept on disk by what went in. Every seed, budget and arm shares them."""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thriftseg.hardware import autocast_dtype
from thriftseg.models.foundation import Foundation
from thriftseg.models.network import Network

KEPT_UNUSED_SECONDS = 7 * 24 * 3600


class CachedFoundation(Network):
    """Predicts as `network` does, whose encoder must no longer change. `identity` stands for its weights and code."""

    def __init__(self, network: Foundation, folder: Path, identity: str) -> None:
        super().__init__()
        self.network, self.size_multiple, self.tile_side = network, network.size_multiple, network.tile_side
        self._folder, self._identity = folder, identity
        for file in folder.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - file.stat().st_mtime > KEPT_UNUSED_SECONDS:
                    file.unlink()

    def coarse(self, images: Tensor) -> Tensor:
        features = torch.from_numpy(np.stack([read_features(self.features_file(image)) for image in images]))
        return self.network.decode(features.to(images.device).permute(0, 3, 1, 2), images)

    def features_file(self, image: Tensor) -> Path:
        """Of one normalised (3, H, W) image; alone, since a batch's size can change the last bits."""
        dtype = autocast_dtype(image.device)
        key = hashlib.sha256(repr((self._identity, image.shape, image.device.type, dtype)).encode())
        key.update(image.permute(1, 2, 0).contiguous().cpu().numpy().data)
        file = self._folder / f"{key.hexdigest()}.npy"
        if file.exists():
            file.touch()
            return file
        with torch.no_grad(), torch.autocast(image.device.type, dtype, enabled=dtype is not None):
            features = self.network.features(image[None].contiguous(memory_format=torch.channels_last))[0]
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as partial:  # others may write it too
            np.save(partial, features.permute(1, 2, 0).half().contiguous().cpu().numpy())
            partial.flush()
            os.fsync(partial.fileno())
        Path(partial.name).replace(file)
        return file


def read_features(file: Path) -> NDArray[np.float16]:
    """(h, w, channels), mapped rather than read."""
    return np.load(file, mmap_mode="r")
