"""SLIC superpixels (Achanta et al. 2012) for a whole batch, in tensor operations."""

import torch
import torch.nn.functional as F
from torch import Tensor

COLOUR_PER_CELL = 0.15
"""The colour distance, on the 0..1 scale, that weighs as much as one cell of distance."""
ITERATIONS = 3


def superpixels(images: Tensor, cell: int) -> Tensor:
    """(B, 3, H, W) in 0..1 to (B, H, W) region numbers, each below H * W. Regions are about `cell` pixels across."""
    batch, _, height, width = images.shape
    rows, columns = torch.meshgrid(*(torch.arange(n, device=images.device) for n in (height, width)), indexing="ij")
    position = torch.stack([rows, columns]).expand(batch, -1, -1, -1) / cell
    pixels = torch.cat([images / COLOUR_PER_CELL, position], 1)
    centres = F.avg_pool2d(pixels, cell, ceil_mode=True)
    down, across = centres.shape[2:]
    pixels, centres = pixels.flatten(2), centres.flatten(2)
    candidates = torch.stack(
        [
            ((rows // cell + dy).clamp(0, down - 1) * across + (columns // cell + dx).clamp(0, across - 1)).flatten()
            for dy in (-1, 0, 1)
            for dx in (-1, 0, 1)
        ]
    )
    for _ in range(ITERATIONS):
        distances = torch.stack([(pixels - centres[:, :, near]).square().sum(1) for near in candidates], -1)
        regions = candidates.T.expand(batch, -1, -1).gather(2, distances.argmin(-1, keepdim=True))[..., 0]
        centres = centres.scatter_reduce(2, regions[:, None].expand_as(pixels), pixels, "mean", include_self=False)
    return regions.view(batch, height, width)
