"""Between pixels and a network's scale."""

import torch
from torch import Tensor, nn

from thriftseg.formats.card import Normalisation


class Normaliser(nn.Module):
    def __init__(self, normalisation: Normalisation) -> None:
        super().__init__()
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("mean", torch.tensor(normalisation.mean), persistent=False)
        self.register_buffer("std", torch.tensor(normalisation.std), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """(B, H, W, 3) on the 0..255 scale to (B, 3, H, W) floats, channels-last."""
        # By whole rows: a CPU can't vectorise along three channels.
        scale, shift = (value.repeat(images.shape[2]) for value in (1 / (255 * self.std), self.mean / self.std))
        rows = images.flatten(2).to(torch.float32, copy=True).mul_(scale).sub_(shift)
        return rows.view(images.shape).permute(0, 3, 1, 2)

    def undo(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) on the network's scale to 0..1."""
        return images * self.std[:, None, None] + self.mean[:, None, None]
