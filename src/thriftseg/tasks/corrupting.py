import torch
from torch import Tensor, nn

from thriftseg.data.sampling.corruptions import CORRUPTIONS
from thriftseg.models.card import Normalisation
from thriftseg.plan.recipes import Corruption, Cutout


class Corrupter(nn.Module):
    """Replaces what a corruption hides with the data's mean colour."""

    def __init__(self, corruption: Corruption, cutout: Cutout, colours: Normalisation) -> None:
        super().__init__()
        self.hide, self.cutout = CORRUPTIONS[corruption], cutout
        self.fill: Tensor
        self.register_buffer("fill", (255 * torch.tensor(colours.mean)).round().byte(), persistent=False)

    def forward(self, images: Tensor, seeds: Tensor) -> tuple[Tensor, Tensor]:
        """The corrupted (B, S, S, 3) uint8 images, and which of their values are hidden."""
        hidden = self.hide(images, seeds, self.cutout)
        # On a CPU, `where` takes thirty times as long as flipping the bits that differ from the fill's.
        differing = (images.flatten(2) ^ self.fill.repeat(images.shape[2])).view_as(images)
        return differing.mul_(hidden.view(torch.uint8)).bitwise_xor_(images), hidden
