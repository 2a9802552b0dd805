"""What every segmentation network offers."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def nearest_multiple(length: int, multiple: int) -> int:
    # sym_max, unlike max, lets an exported graph do this for any size.
    return cast(int, torch.sym_max((length + multiple // 2) // multiple, 1)) * multiple


def resize(maps: Tensor, height: int, width: int) -> Tensor:
    # An exported graph serves every size, so it cannot take the shortcut.
    if not torch.compiler.is_exporting() and maps.shape[-2:] == (height, width):
        return maps
    return F.interpolate(maps, size=(height, width), mode="bilinear", align_corners=False)


def stretch_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Stretched rather than padded, so that a strided map covers the image exactly and lines up with it at any size."""
    height, width = images.shape[-2:]
    return resize(images, nearest_multiple(height, multiple), nearest_multiple(width, multiple))


class Network(nn.Module):
    """Normalised (N, 3, H, W) images of any size in, (N, outputs, H, W) logits out."""

    encoder: nn.Module
    decoder: nn.Module
    head: nn.Module
    size_multiple: int = 1
    """Sides that are multiples of this reach the encoder without being resampled."""
    tile_side: int = 1024
    """An image with more pixels than a square of this side is predicted in tiles."""

    def coarse(self, images: Tensor) -> Tensor:
        """Logits at the network's own stride. They cover the images from edge to edge."""
        return self.head(self.decoder(self.encoder(stretch_to_multiple(images, self.size_multiple))))

    def forward(self, images: Tensor) -> Tensor:
        return resize(self.coarse(images), *images.shape[-2:])
