"""DeepLab-v2 at output stride 8."""

from functools import reduce

import torch
from torch import Tensor, nn

from thriftseg.models.encoders import build_encoder
from thriftseg.models.networks.base import Network


class DeepestMap(nn.Module):
    def forward(self, maps: list[Tensor]) -> Tensor:
        return maps[-1]


class AtrousHead(nn.Module):
    """The sum of dilated 3x3 convolutions that go straight to the classes."""

    def __init__(self, inputs: int, outputs: int, rates: tuple[int, ...]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Conv2d(inputs, outputs, 3, padding=rate, dilation=rate) for rate in rates)

    def forward(self, features: Tensor) -> Tensor:
        return reduce(torch.add, (branch(features) for branch in self.branches))


class DeepLab(Network):
    def __init__(self, encoder_name: str, bands: int, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder = build_encoder(encoder_name, bands, dilated=True)
        self.decoder = DeepestMap()
        rates = (6, 12, 18, 24) if encoder_name.startswith("vgg") else (12,)
        self.head = AtrousHead(encoder.channels[-1], outputs, rates)
        self.size_multiple = encoder.size_multiple
