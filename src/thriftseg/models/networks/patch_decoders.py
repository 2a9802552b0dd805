"""From a transformer's patch features to logits. Each decoder is light enough to learn from a few labels."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thriftseg.models.networks.guided_upsampling import CELLS, GuidedUpsampler
from thriftseg.models.resizing import resize

WIDTH = 256
DROPOUT = 0.3
FINE_WIDTH = 16
EARLY_GAIN = 0.3
"""Slows the learning from early blocks, whose many features would otherwise be fitted before the last block's."""
Head = Callable[[Tensor], Tensor]


class ByteDropout(nn.Dropout):
    """Draws a byte for each value of a map. On a CPU, torch's own draw takes longer than the rest of the decoder."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training or maps.device.type != "cpu":
            return super().forward(maps)
        by_pixel, dropped = maps.permute(0, 2, 3, 1), round(256 * self.p)
        words = torch.randint(-(2**63), 2**63 - 1, (by_pixel.numel() // 8 + 1,))
        kept = words.view(torch.uint8)[: by_pixel.numel()].ge_(dropped).view(by_pixel.shape)
        return (by_pixel * kept.to(maps.dtype).mul_(256 / (256 - dropped))).permute(0, 3, 1, 2)


class PatchDecoder(nn.Module):
    """Takes normalised features, the images that they cover, and the head; gives logits, each finer than the last."""

    width = WIDTH
    """Of what the head classifies."""
    cells = CELLS
    """Along a patch's side: how finely it is worth teaching."""
    pixels = CELLS
    """Along a patch's side: how finely it looks at the image."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False)


class LinearDecoder(PatchDecoder):
    """A linear probe of the last block: the usual baseline."""

    def __init__(self, channels: int, taps: int) -> None:
        super().__init__(channels * taps)
        self.width = channels

    def forward(self, features: Tensor, images: Tensor, head: Head) -> list[Tensor]:
        return [head(features[:, -self.width :])]


class BlendDecoder(PatchDecoder):
    """Classifies each patch on its own, then lets the image decide where the edges between patches run."""

    def __init__(self, channels: int, bands: int) -> None:
        super().__init__(channels)
        self.hidden = nn.Sequential(ByteDropout(DROPOUT), nn.Conv2d(channels, WIDTH, 1), nn.GELU())
        self.upsampler = GuidedUpsampler(channels, bands)

    def forward(self, features: Tensor, images: Tensor, head: Head) -> list[Tensor]:
        return [self.upsampler(head(self.hidden(features)), features, images)]


class DetailDecoder(PatchDecoder):
    """Blends as `BlendDecoder` does. A small CNN then classifies every other pixel, so it can find what no patch shows.

    The early blocks' features go to that CNN or, with `texture`, help to classify the patches.
    """

    def __init__(self, channels: int, taps: int, patch: int, bands: int, outputs: int, *, texture: bool) -> None:
        super().__init__(channels * taps)
        self.channels, self.texture, self.cells, self.pixels = channels, texture, patch // 2, patch // 2 * 2
        self.last = nn.Sequential(ByteDropout(DROPOUT), nn.Conv2d(channels, WIDTH, 1))
        self.early = nn.Conv2d(channels * (taps - 1), WIDTH if texture else 4 * FINE_WIDTH, 1, bias=False)
        self.upsampler = GuidedUpsampler(channels, bands)
        self.quarters = nn.Conv2d(WIDTH, 4 * FINE_WIDTH, 1)
        self.look = nn.Sequential(*_layer(bands, 4, stride=2), *_layer(FINE_WIDTH, 3))
        self.mix = nn.Sequential(*_layer(2 * FINE_WIDTH + outputs, 1), *_layer(FINE_WIDTH, 3))
        self.correction = nn.Conv2d(FINE_WIDTH, outputs, 1)
        nn.init.zeros_(self.correction.weight)

    def forward(self, features: Tensor, images: Tensor, head: Head) -> list[Tensor]:
        height, width = (self.cells * side for side in features.shape[2:])
        last, early = features[:, -self.channels :], EARLY_GAIN * self.early(features[:, : -self.channels])
        hidden = F.gelu(self.last(last) + early if self.texture else self.last(last))
        blended = resize(self.upsampler(head(hidden), last, images), height, width)
        quarters = F.pixel_shuffle(self.quarters(hidden) if self.texture else self.quarters(hidden) + early, 2)
        looks = self.look(resize(images, 2 * height, 2 * width))
        parts = looks, resize(_channels_last(quarters), height, width), blended.softmax(1)
        joined = torch.cat([_channels_last(part.to(looks.dtype)) for part in parts], 1)
        return [blended, blended + self.correction(self.mix(joined))]


def _layer(inputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, FINE_WIDTH, kernel, stride, (kernel - 1) // 2, bias=False)
    return [convolution, nn.BatchNorm2d(FINE_WIDTH), nn.ReLU(inplace=True)]


def _channels_last(maps: Tensor) -> Tensor:
    return maps if torch.compiler.is_exporting() else maps.contiguous(memory_format=torch.channels_last)
