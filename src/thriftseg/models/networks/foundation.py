"""A vision transformer with a decoder light enough to learn from a few labels, and from cached features."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from thriftseg.errors import ThriftsegError
from thriftseg.models.networks.base import Network
from thriftseg.models.networks.guided_upsampling import GuidedUpsampler
from thriftseg.models.published import TRANSFORMER_FAMILIES
from thriftseg.models.resizing import stretch_to_multiple

WIDTH = 256
DROPOUT = 0.3


class PatchEncoder(nn.Module):
    """Normalised images in; the last block's patch tokens out, as one (N, channels, h, w) map."""

    def __init__(self, name: str, bands: int) -> None:
        super().__init__()
        if not timm.models.is_model_in_modules(name, TRANSFORMER_FAMILIES):
            raise ThriftsegError(f"'{name}' is no plain vision transformer, which the network `foundation` needs")
        body: Any = timm.create_model(name, in_chans=bands, num_classes=0, dynamic_img_size=True)
        body.prune_intermediate_layers(1, prune_norm=False, prune_head=True)
        self.body = body
        self.channels: int = body.embed_dim
        self.patch: int = body.patch_embed.patch_size[0]

    def forward(self, images: Tensor) -> Tensor:
        images = stretch_to_multiple(images, self.patch)
        tokens = self.body.forward_features(images)[:, self.body.num_prefix_tokens :]
        return tokens.unflatten(1, [side // self.patch for side in images.shape[-2:]]).permute(0, 3, 1, 2)


class ByteDropout(nn.Dropout):
    """Draws a byte for each value of a map. On a CPU, torch's own draw takes longer than the rest of the decoder."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training or maps.device.type != "cpu":
            return super().forward(maps)
        by_pixel, dropped = maps.permute(0, 2, 3, 1), round(256 * self.p)
        words = torch.randint(-(2**63), 2**63 - 1, (by_pixel.numel() // 8 + 1,))
        kept = words.view(torch.uint8)[: by_pixel.numel()].ge_(dropped).view(by_pixel.shape)
        return (by_pixel * kept.to(maps.dtype).mul_(256 / (256 - dropped))).permute(0, 3, 1, 2)


class FoundationDecoder(nn.Module):
    """What comes before the head (`norm`, `hidden`) and after it (`upsampler`)."""

    def __init__(self, channels: int, bands: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False)
        self.hidden = nn.Sequential(ByteDropout(DROPOUT), nn.Conv2d(channels, WIDTH, 1), nn.GELU())
        self.upsampler = GuidedUpsampler(channels, bands)


class Foundation(Network):
    """Classifies each patch on its own, then lets the image decide where the edges between patches run."""

    encoder: PatchEncoder
    decoder: FoundationDecoder
    tile_side = 672  # attention's cost grows with the square of the area

    def __init__(self, encoder_name: str, bands: int, outputs: int) -> None:
        super().__init__()
        self.encoder = PatchEncoder(encoder_name, bands)
        self.decoder = FoundationDecoder(self.encoder.channels, bands)
        self.head = nn.Conv2d(WIDTH, outputs, 1)
        self.size_multiple = self.encoder.patch

    def trunk(self) -> nn.Module | None:
        blocks = self.encoder.body.blocks
        return None if isinstance(blocks, nn.ModuleList) else blocks  # those are each given positions too

    def replace_trunk(self, trunk: nn.Module) -> None:
        self.encoder.body.blocks = trunk

    def features(self, images: Tensor) -> Tensor:
        """All of the encoder's work. It survives being stored at half precision."""
        return self.encoder(images)

    def decode(self, features: Tensor, images: Tensor) -> Tensor:
        """Logits for any window of `features`, given the same window of the images at any resolution."""
        features = self.decoder.norm(features.float())
        return self.decoder.upsampler(self.head(self.decoder.hidden(features)), features, images)

    def coarse(self, images: Tensor) -> Tensor:
        return self.decode(self.features(images), images)
