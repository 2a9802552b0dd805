"""torchvision's VGG16 with batch norm, without the 120 million weights of its classifier."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.vgg import cfgs, make_layers

from thriftseg.models.encoders.base import Encoder


class VggEncoder(Encoder):
    def __init__(self, bands: int, *, sobel: bool, dilated: bool) -> None:
        with torch.random.fork_rng(devices=[]):  # a seed's model shouldn't depend on how torchvision draws
            layers = make_layers(cfgs["D"], batch_norm=True)
            # The Sobel filter's output already has a border; a second one would shift the maps off the image.
            layers[0] = nn.Conv2d(2 if sobel else bands, layers[0].out_channels, 3, padding=0 if sobel else 1)
        pools = [index for index, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        for index, layer in enumerate(layers):
            if isinstance(layer, nn.Conv2d):
                layer.reset_parameters()
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
                if dilated and index > pools[3]:
                    layer.dilation = layer.padding = 2, 2
        for index in pools[3:] if dilated else ():
            layers[index] = nn.MaxPool2d(3, stride=1, padding=1)
        super().__init__(nn.ModuleDict({"features": layers}), [256, 512, 512, 512], 8 if dilated else 32)
        self.taps = [pools[2] - 1, pools[3] - 1, pools[4] - 1, pools[4]]
        self.sobel: Tensor | None
        self.register_buffer("sobel", _sobel_of_grey(bands) if sobel else None, persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = images if self.sobel is None else F.conv2d(images, self.sobel, padding=2)
        maps = []
        for index, layer in enumerate(self.body.get_submodule("features").children()):
            features = layer(features)
            if index in self.taps:
                maps.append(features)
        return maps


def _sobel_of_grey(bands: int) -> Tensor:
    """DeeperCluster's input as one convolution: the mean of the channels, then its two derivatives."""
    across = torch.outer(torch.tensor([1.0, 2.0, 1.0]), torch.tensor([1.0, 0.0, -1.0]))
    return torch.stack([across, across.T])[:, None].repeat(1, bands, 1, 1) / bands
