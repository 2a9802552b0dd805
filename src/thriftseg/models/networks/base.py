"""What every segmentation network offers."""

import math
from collections.abc import Iterable

from torch import Tensor, nn

from thriftseg.formats.card import Scale
from thriftseg.models.resizing import nearest_multiple, resize, stretch_to_multiple

COARSEST_STRIDE = 8


class Network(nn.Module):
    """Normalised (N, bands, H, W) images of any size in, (N, outputs, H, W) logits out."""

    encoder: nn.Module
    decoder: nn.Module
    head: nn.Module
    size_multiple: int = 1
    """Sides that are multiples of this reach the encoder without being resampled."""
    tile_side: int = 1024
    """An image with more pixels than a square of this side is predicted in tiles."""

    def coarse(self, images: Tensor) -> Tensor:
        """Logits at the network's own stride. They cover the images from edge to edge."""
        return self.head(self.decoder(self.maps(images)))

    def maps(self, images: Tensor) -> list[Tensor]:
        return self.encoder(stretch_to_multiple(images, self.size_multiple))

    def trunk(self) -> nn.Module | None:
        """The part that takes nearly all the time, as a function of one tensor, for another runtime to run."""
        return (
            nn.Sequential(self.encoder, self.decoder, self.head) if getattr(self.encoder, "traceable", True) else None
        )

    def replace_trunk(self, trunk: nn.Module) -> None:
        self.encoder, self.decoder, self.head = trunk, nn.Identity(), nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        return resize(self.coarse(images), *images.shape[-2:])

    def needs_tiles(self, size: Iterable[int]) -> bool:
        return math.prod(size) > self.tile_side**2

    def working_size(self, scale: Scale, height: int, width: int) -> tuple[int, int]:
        """The size at which it sees an image."""
        scaled = scale.size_for(height, width)
        size = nearest_multiple(scaled[0], self.size_multiple), nearest_multiple(scaled[1], self.size_multiple)
        multiple = math.lcm(self.size_multiple, COARSEST_STRIDE if self.needs_tiles(size) else 1)
        return nearest_multiple(size[0], multiple), nearest_multiple(size[1], multiple)
