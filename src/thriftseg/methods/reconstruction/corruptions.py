"""What reconstruction hides, for a whole batch on its device.

Each corruption takes square (B, S, S, bands) uint8 images and a seed for each, and returns which values are hidden.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thriftseg.data.sampling.noise import integers, random_bits, uniform
from thriftseg.formats.card import Normalisation
from thriftseg.methods.reconstruction.settings import Corruption, Cutout
from thriftseg.methods.reconstruction.superpixels import superpixels

CUTOUT_AREA = 0.5
"""The summed area of `cc`'s rectangles in each channel. They overlap, so 39% is really hidden."""
MOST_BANDS = 8
"""That are hidden independently. Further ones share their holes with these, in turn."""
COUNTER_BITS = 8
"""One integer counts the rectangles over a pixel, with a byte for each channel."""


def _coin_flips(bits: Tensor, per_channel: Tensor, bands: int) -> Tensor:
    """(B, H, W) random bits to (B, H, W, bands) fair flips: one for each of up to 8 channels, or the same for all."""
    channel_bit = 1 << torch.arange(bands, device=bits.device) * per_channel[:, None]
    bytes_ = bits.to(torch.uint8)
    return torch.stack([bytes_ & bit[:, None, None] for bit in channel_bit.to(torch.uint8).T], -1).bool()


def _per_channel(seeds: Tensor) -> Tensor:
    return uniform(seeds, 0) < 0.5


def original(images: Tensor, seeds: Tensor, cutout: Cutout) -> Tensor:
    """One of: random pixels, random channel values, or all but the top-left pixel of each 2x2 block."""
    side, bands = images.shape[2:]
    choice = integers(seeds, 0, 0, 2)
    odd = torch.arange(side, device=images.device) % 2 == 1
    dropped = _coin_flips(random_bits(seeds, 1, side, side), choice == 1, bands)
    nails = (odd[:, None] | odd)[..., None].repeat(1, 1, bands)
    uses_nails = (choice == 2)[:, None, None, None]
    return (nails & uses_nails) | (dropped & ~uses_nails)


def hide_and_seek(images: Tensor, seeds: Tensor, cutout: Cutout) -> Tensor:
    """Half of the cells of a grid of random size and offset."""
    side, bands = images.shape[2:]
    smallest, largest = cutout.pixels(cutout.cells, side)
    cell = integers(seeds, 1, smallest, largest, 1, 1)
    offset = (uniform(seeds, 2, 2, 1) * cell).long()
    rows, columns = ((torch.arange(side, device=images.device) + offset) // cell).unbind(1)
    across = side // smallest + 2
    cells = _coin_flips(random_bits(seeds, 3, across, across), _per_channel(seeds), bands)
    strips = cells.gather(2, columns[:, None, :, None].expand(-1, across, -1, bands))
    rows = rows + across * torch.arange(len(rows), device=images.device)[:, None]
    return strips.flatten(0, 1).index_select(0, rows.flatten()).view_as(images)


def coarse_cutout(images: Tensor, seeds: Tensor, cutout: Cutout) -> Tensor:
    """Random rectangles until their areas add up to half of the image, or superpixels of about their size."""
    batch, _, side, bands = images.shape
    smallest, largest = cutout.pixels(cutout.sides, side)
    per_channel = _per_channel(seeds)[:, None]
    if cutout.shape == "superpixel":
        regions = superpixels(images.permute(0, 3, 1, 2).float() / 255, max(2, (smallest + largest) // 2)).flatten(1)
        draws = uniform(seeds, 1, bands, (side // 2 + 1) ** 2)  # one for each region of the finest grid
        chosen = torch.where(per_channel[..., None], draws, draws[:, :1]) < 1 - math.exp(-CUTOUT_AREA)
        return chosen.mT.gather(1, regions[..., None].expand(-1, -1, bands)).reshape(images.shape)

    expected = bands * CUTOUT_AREA * side**2 / ((smallest + largest) / 2) ** 2
    count = math.ceil(expected + 6 * math.sqrt(expected)) + 6  # enough, to six deviations; the rest go unused
    sides = integers(seeds, 1, smallest, largest, 2, count)
    areas = sides.prod(1)
    used = areas.cumsum(1) - areas < CUTOUT_AREA * side**2 * torch.where(per_channel, bands, 1)
    if cutout.placement == "detail":
        corners = (_detailed_places(images, uniform(seeds, 2, count)) - sides // 2).clamp(min=0).minimum(side - sides)
    else:
        corners = (uniform(seeds, 2, 2, count) * (side - sides + 1)).long()
    channel = integers(seeds, 3, 0, bands - 1, count)

    # A rectangle is +1 and -1 at its four corners, summed along both axes.
    (top, left), (bottom, right) = corners.unbind(1), (corners + sides).unbind(1)
    places = torch.stack([top, bottom], 1)[:, :, None] * (side + 1) + torch.stack([left, right], 1)[:, None]
    every, dtype = int.from_bytes(b"\1" * bands), torch.int32 if bands <= 4 else torch.int64
    counters = torch.where(per_channel, 1 << COUNTER_BITS * channel, every) * used
    signs = torch.eye(2, dtype=dtype, device=images.device)[..., None] * 2 - 1
    steps = torch.zeros(batch, (side + 1) ** 2, dtype=dtype, device=images.device)
    steps.scatter_add_(1, places.flatten(1), (counters.to(dtype)[:, None, None] * signs).flatten(1))
    covers = steps.view(batch, side + 1, side + 1).cumsum_(1).cumsum_(2)[:, :side, :side]
    return covers[..., None].view(torch.uint8)[..., :bands].bool()


def _detailed_places(images: Tensor, draws: Tensor) -> Tensor:
    """(B, 2, N) rows and columns, drawn in proportion to the local contrast."""
    grey = images.float().mean(3)[:, None] / 255
    contrast = (grey - F.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)).abs().flatten(1) + 1e-4
    cumulative = contrast.cumsum(1)
    places = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
    return torch.stack([places // images.shape[1], places % images.shape[1]], 1)


CORRUPTIONS: dict[Corruption, Callable[[Tensor, Tensor, Cutout], Tensor]] = {
    "orig": original,
    "cc": coarse_cutout,
    "has": hide_and_seek,
}


class Corrupter(nn.Module):
    """Replaces what a corruption hides with the data's mean colour."""

    def __init__(self, corruption: Corruption, cutout: Cutout, colours: Normalisation) -> None:
        super().__init__()
        self.hide, self.cutout = CORRUPTIONS[corruption], cutout
        self.fill: Tensor
        self.register_buffer("fill", (255 * torch.tensor(colours.mean)).round().byte(), persistent=False)

    def forward(self, images: Tensor, seeds: Tensor) -> tuple[Tensor, Tensor]:
        """The corrupted (B, S, S, bands) uint8 images, and which of their values are hidden."""
        hidden = self.hide(images[..., :MOST_BANDS], seeds, self.cutout)
        if (bands := images.shape[3]) > MOST_BANDS:
            hidden = hidden[..., torch.arange(bands, device=images.device) % MOST_BANDS]
        # On a CPU, `where` takes thirty times as long as flipping the bits that differ from the fill's.
        differing = (images.flatten(2) ^ self.fill.repeat(images.shape[2])).view_as(images)
        return differing.mul_(hidden.view(torch.uint8)).bitwise_xor_(images), hidden
