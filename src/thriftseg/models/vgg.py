"""VGG16 with batch norm, without the 120 million weights of its classifier."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thriftseg.models.encoder import Encoder

STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))


class VggEncoder(Encoder):
    def __init__(self, *, sobel: bool, dilated: bool) -> None:
        layers: list[nn.Module] = []
        inputs = 2 if sobel else 3
        for stage, (width, depth) in enumerate(STAGES):
            dilation = 2 if dilated and stage == 4 else 1
            for _ in range(depth):
                # The Sobel filter's output already has a border; a second one would shift the maps off the image.
                padding = 0 if inputs == 2 else dilation
                convolution = nn.Conv2d(inputs, width, 3, padding=padding, dilation=dilation)
                nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
                layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                inputs = width
            layers.append(nn.MaxPool2d(3, stride=1, padding=1) if dilated and stage >= 3 else nn.MaxPool2d(2))
        body = nn.Sequential(OrderedDict(features=nn.Sequential(*layers)))
        super().__init__(body, [256, 512, 512, 512], size_multiple=8 if dilated else 32)
        pools = [index for index, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        self.taps = [pools[2] - 1, pools[3] - 1, pools[4] - 1, pools[4]]
        self.sobel: Tensor | None
        self.register_buffer("sobel", _sobel_of_grey() if sobel else None, persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = images if self.sobel is None else F.conv2d(images, self.sobel, padding=2)
        maps = []
        for index, layer in enumerate(self.body.get_submodule("features").children()):
            features = layer(features)
            if index in self.taps:
                maps.append(features)
        return maps


def _sobel_of_grey() -> Tensor:
    """DeeperCluster's input as one convolution: the mean of the channels, then its two derivatives."""
    across = torch.outer(torch.tensor([1.0, 2.0, 1.0]), torch.tensor([1.0, 0.0, -1.0]))
    return torch.stack([across, across.T])[:, None].repeat(1, 3, 1, 1) / 3
