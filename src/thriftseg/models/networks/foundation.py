"""A vision transformer with a light decoder, which can also learn from cached features."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import DecoderName
from thriftseg.models.networks.base import Network
from thriftseg.models.networks.patch_decoders import BlendDecoder, DetailDecoder, LinearDecoder, PatchDecoder
from thriftseg.models.published import TRANSFORMER_FAMILIES
from thriftseg.models.resizing import stretch_to_multiple

TAPS = 4
"""Of how many blocks, evenly spread, the features are read. The linear probe reads them too, so it shares the cache."""


class TappedBlocks(nn.Sequential):
    """(N, tokens, channels) to (N, tokens, taps, channels)."""

    picks: list[int]

    def forward(self, tokens: Tensor) -> Tensor:
        outputs = [tokens := block(tokens) for block in self]
        return torch.stack([outputs[pick] for pick in self.picks], 2)


class PatchEncoder(nn.Module):
    """Normalised images in; the tapped blocks' patch tokens out, as one (N, taps * channels, h, w) map."""

    def __init__(self, name: str, bands: int, taps: int) -> None:
        super().__init__()
        if not timm.models.is_model_in_modules(name, TRANSFORMER_FAMILIES):
            raise ThriftsegError(f"'{name}' is no plain vision transformer, which the network `foundation` needs")
        body: Any = timm.create_model(name, in_chans=bands, num_classes=0, dynamic_img_size=True)
        body.prune_intermediate_layers(1, prune_norm=False, prune_head=True)
        self.body = body
        self.picks = [max(len(body.blocks) * (tap + 1) // taps - 1, 0) for tap in range(taps)]
        self.channels: int = body.embed_dim
        self.patch: int = body.patch_embed.patch_size[0]

    def forward(self, images: Tensor) -> Tensor:
        images = stretch_to_multiple(images, self.patch)
        if len(self.picks) > 1 and isinstance(self.body.blocks, nn.Sequential | nn.ModuleList):
            blocks = sorted(set(self.picks))
            maps = self.body.forward_intermediates(images, blocks, norm=True, output_fmt="NLC", intermediates_only=True)
            tokens = torch.cat([maps[blocks.index(pick)] for pick in self.picks], 2)
        else:
            tokens = self.body.forward_features(images)[:, self.body.num_prefix_tokens :].flatten(2)
        return tokens.unflatten(1, [side // self.patch for side in images.shape[-2:]]).permute(0, 3, 1, 2)


class Foundation(Network):
    encoder: PatchEncoder
    decoder: PatchDecoder
    tile_side = 672  # attention's cost grows with the square of the area

    def __init__(self, encoder_name: str, bands: int, outputs: int, decoder: DecoderName = "blend") -> None:
        super().__init__()
        self.encoder = encoder = PatchEncoder(encoder_name, bands, 1 if decoder == "blend" else TAPS)
        channels, taps = encoder.channels, len(encoder.picks)
        if decoder == "blend":
            self.decoder = BlendDecoder(channels, bands)
        elif decoder == "linear":
            self.decoder = LinearDecoder(channels, taps)
        else:
            self.decoder = DetailDecoder(channels, taps, encoder.patch, bands, outputs, texture=decoder == "texture")
        self.head = nn.Conv2d(self.decoder.width, outputs, 1)
        self.size_multiple = encoder.patch

    def trunk(self) -> nn.Module | None:
        blocks = self.encoder.body.blocks
        if isinstance(blocks, nn.Sequential) and len(self.encoder.picks) > 1:
            blocks = TappedBlocks(*blocks)
            blocks.picks = self.encoder.picks
        return None if isinstance(blocks, nn.ModuleList) else blocks  # those are each given positions too

    def replace_trunk(self, trunk: nn.Module) -> None:
        self.encoder.body.blocks = trunk

    def features(self, images: Tensor) -> Tensor:
        """All of the encoder's work. It survives being stored at half precision."""
        return self.encoder(images)

    def levels(self, features: Tensor, images: Tensor) -> list[Tensor]:
        """Logits for any window of `features`, given the same window of the images at any resolution."""
        return self.decoder(self.decoder.norm(features.float()), images, self.head)

    def decode(self, features: Tensor, images: Tensor) -> Tensor:
        return self.levels(features, images)[-1]

    def coarse(self, images: Tensor) -> Tensor:
        return self.decode(self.features(images), images)
