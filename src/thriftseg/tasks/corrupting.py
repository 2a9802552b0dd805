import torch
from torch import Tensor, nn

from thriftseg.data.corruptions import CORRUPTIONS
from thriftseg.models.card import Normalisation
from thriftseg.plan.recipes import Corruption, Cutout


class Corrupter(nn.Module):
    """Replaces what a corruption hides with the data's mean colour."""

    def __init__(self, corruption: Corruption, cutout: Cutout, colours: Normalisation) -> None:
        super().__init__()
        self.hide, self.cutout = CORRUPTIONS[corruption], cutout
        self.fill: Tensor
        self.register_buffer("fill", torch.tensor(colours.mean).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor, seeds: Tensor) -> tuple[Tensor, Tensor]:
        """The corrupted images, and which of their values are hidden."""
        hidden = self.hide(images, seeds, self.cutout)
        return torch.where(hidden, self.fill, images).contiguous(memory_format=torch.channels_last), hidden
