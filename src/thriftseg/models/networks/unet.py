"""The U-Net of the pre-training study."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thriftseg.models.encoders import build_encoder
from thriftseg.models.networks.base import Network

WIDTHS = (256, 128, 64)


class UpsampleConcatConv(nn.Conv2d):
    """Nearest 2x upsampling, concatenation with a skip, and a 3x3 convolution, without doing the first two.

    An upsampled 3x3 window holds only 2x2 different pixels, so that share of the convolution is a 4x4 transposed
    convolution of the small map, at 4/9 of the work. The parameters stay those of the 3x3 convolution.
    """

    def __init__(self, deep_channels: int, skip_channels: int, outputs: int) -> None:
        super().__init__(deep_channels + skip_channels, outputs, 3, padding=1, bias=False)
        self.deep_channels = deep_channels
        # Row i: which of the three taps fall on a small pixel as seen from the i-th large pixel that it reaches.
        taps = torch.tensor([[0.0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
        self.tap_sums: Tensor
        self.register_buffer("tap_sums", torch.kron(taps, taps), persistent=False)
        self.fixed_kernels: tuple[Tensor, Tensor] | None = None
        """Set once the weights no longer change."""

    def kernels(self) -> tuple[Tensor, Tensor]:
        """The transposed convolution's, and the skip's."""
        deep, skip = self.weight.split([self.deep_channels, self.in_channels - self.deep_channels], dim=1)
        summed = self.tap_sums @ deep.permute(1, 2, 3, 0).flatten(1, 2)
        return summed.unflatten(1, (4, 4)).permute(0, 3, 1, 2), skip

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:  # type: ignore[override]
        deep_kernel, skip_kernel = self.fixed_kernels or self.kernels()
        upsampled = F.conv_transpose2d(deep, deep_kernel, stride=2, padding=1)
        # Where the skip has an odd side, the upsampled map is one pixel longer.
        upsampled = upsampled.narrow(2, 0, skip.shape[2]).narrow(3, 0, skip.shape[3])
        return F.conv2d(skip, skip_kernel, self.bias, padding=1).add_(upsampled)


class DecoderBlock(nn.Module):
    def __init__(self, deep_channels: int, skip_channels: int, width: int) -> None:
        super().__init__()
        self.conv1 = UpsampleConcatConv(deep_channels, skip_channels, width)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        features = F.silu(self.bn1(self.conv1(deep, skip)))
        return F.silu(self.bn2(self.conv2(features)))


class UNetDecoder(nn.Module):
    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(map(DecoderBlock, (channels[-1], *WIDTHS), channels[-2::-1], WIDTHS))
        self.channels = channels[-1]
        self.dropout = nn.Dropout2d(0.2)

    def levels(self, maps: list[Tensor]) -> list[Tensor]:
        """The encoder's deepest map, and each block's."""
        levels = [maps[-1]]
        for block, skip in zip(self.blocks, maps[-2::-1], strict=True):
            levels.append(block(levels[-1], skip))
        return levels

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.dropout(self.levels(maps)[-1])


class UNet(Network):
    decoder: UNetDecoder

    def __init__(self, encoder_name: str, bands: int, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder = build_encoder(encoder_name, bands)
        self.decoder = UNetDecoder(encoder.channels)
        self.head = nn.Conv2d(WIDTHS[-1], outputs, 1)
        self.size_multiple = encoder.size_multiple
