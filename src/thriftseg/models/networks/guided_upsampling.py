"""Learned upsampling of patch logits. It knows no classes, so every labelled edge teaches it about all of them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thriftseg.models.resizing import resize

CELLS = 4
"""Output cells along a patch's side."""
WINDOW = 3
"""A cell draws on this many patches across and down."""
LOOK_WIDTH = 16
LAYOUT_GAIN = 0.3
"""Slows the learning of `layout`, whose many inputs would otherwise outrun the rest."""


class GuidedUpsampler(nn.Module):
    """Each cell's logits are a weighted mean of the nearby patches' logits.

    A patch weighs more if it is near, if it looks like the cell, and if the features of the cell's own patch say so:
    they hold some knowledge of where in the patch an edge runs.
    """

    def __init__(self, channels: int, bands: int = 3) -> None:
        super().__init__()
        self.look = nn.Sequential(
            nn.Conv2d(bands, LOOK_WIDTH, 3, padding=1, padding_mode="replicate"),
            nn.BatchNorm2d(LOOK_WIDTH),
            nn.ReLU(),
            nn.Conv2d(LOOK_WIDTH, LOOK_WIDTH, 3, padding=1),
            nn.BatchNorm2d(LOOK_WIDTH),
            nn.ReLU(),
            nn.Conv2d(LOOK_WIDTH, LOOK_WIDTH, 1),
        )
        self.layout = nn.Conv2d(channels, CELLS**2 * WINDOW**2, 1, bias=False)
        nn.init.zeros_(self.layout.weight)
        cells, patches = (torch.arange(CELLS) + 0.5) / CELLS - 0.5, torch.arange(WINDOW) - WINDOW // 2.0
        distances = torch.cdist(torch.cartesian_prod(cells, cells), torch.cartesian_prod(patches, patches))
        self.nearness = nn.Parameter(-1.5 * distances.square())

    def forward(self, logits: Tensor, features: Tensor, images: Tensor) -> Tensor:
        """(N, C, h, w) logits to (N, C, CELLS * h, CELLS * w). The images cover the same area, at any resolution."""
        height, width = logits.shape[-2:]
        looks = self.look(_shrink(images, CELLS * height, CELLS * width))
        layout = self.layout(features).permute(0, 2, 3, 1).unflatten(3, self.nearness.shape)
        with torch.autocast(logits.device.type, enabled=False):  # the likeness is a difference of large numbers
            looks = looks.float()
            cells = looks.unflatten(2, (height, CELLS)).unflatten(4, (width, CELLS))
            cells = cells.permute(0, 2, 4, 3, 5, 1).flatten(3, 4)
            patches = _windows(F.avg_pool2d(looks, CELLS))
            # Minus half the squared distance, but for the cell's own length, which the softmax ignores.
            # The cells come last, since a CPU's softmax is slow along a short last axis.
            likeness = patches @ cells.mT - 0.5 * patches.square().sum(4, keepdim=True)
            weights = (likeness + (self.nearness + LAYOUT_GAIN * layout.float()).mT).softmax(3)
            mixed = _windows(logits.float()).mT @ weights
        return F.pixel_shuffle(mixed.flatten(3).permute(0, 3, 1, 2), CELLS)


def _shrink(images: Tensor, height: int, width: int) -> Tensor:
    if not torch.compiler.is_exporting() and images.shape[-2:] == (height, width):
        return images
    # Plain bilinear shrinking skips pixels, and with them thin lines.
    return F.avg_pool2d(resize(images, 2 * height, 2 * width), 2)


def _windows(maps: Tensor) -> Tensor:
    """(N, C, h, w) to (N, h, w, WINDOW ** 2, C): what lies around each place, with the border repeated."""
    height, width = maps.shape[-2:]
    padded = F.pad(maps, [WINDOW // 2] * 4, mode="replicate").permute(0, 2, 3, 1)
    shifts = [(down, across) for down in range(WINDOW) for across in range(WINDOW)]
    return torch.stack([padded.narrow(1, down, height).narrow(2, across, width) for down, across in shifts], 3)
