"""What reconstruction hides, for a whole batch on its device.

Each corruption takes square (B, 3, S, S) images in 0..1 and a seed for each, and returns which values are hidden.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from thriftseg.data.noise import integers, random_bits, uniform
from thriftseg.data.superpixels import superpixels
from thriftseg.plan.recipes import Corruption, Cutout

CUTOUT_AREA = 0.5
"""The summed area of `cc`'s rectangles in each channel. They overlap, so 39% is really hidden."""


def _coin_flips(bits: Tensor, per_channel: Tensor) -> Tensor:
    """(B, H, W) random bits to (B, 3, H, W) fair flips: one a channel, or the same for all three."""
    channel_bit = 1 << torch.arange(3, device=bits.device) * per_channel[:, None]
    return (bits.to(torch.uint8)[:, None] & channel_bit.to(torch.uint8)[:, :, None, None]).bool()


def _per_channel(seeds: Tensor) -> Tensor:
    return uniform(seeds, 0) < 0.5


def original(images: Tensor, seeds: Tensor, cutout: Cutout) -> Tensor:
    """One of: random pixels, random channel values, or all but the top-left pixel of each 2x2 block."""
    side = images.shape[-1]
    choice = integers(seeds, 0, 0, 2)
    odd = torch.arange(side, device=images.device) % 2 == 1
    dropped = _coin_flips(random_bits(seeds, 1, side, side), per_channel=choice == 1)
    return torch.where((choice == 2)[:, None, None, None], odd[:, None] | odd, dropped)


def hide_and_seek(images: Tensor, seeds: Tensor, cutout: Cutout) -> Tensor:
    """Half of the cells of a grid of random size and offset."""
    side = images.shape[-1]
    smallest, largest = cutout.pixels(cutout.cells, side)
    cell = integers(seeds, 1, smallest, largest, 1, 1)
    offset = (uniform(seeds, 2, 2, 1) * cell).long()
    rows, columns = ((torch.arange(side, device=images.device) + offset) // cell).unbind(1)
    across = side // smallest + 2
    cells = _coin_flips(random_bits(seeds, 3, across, across), _per_channel(seeds))
    strips = cells.gather(3, columns[:, None, None, :].expand(-1, 3, across, -1))
    return strips.gather(2, rows[:, None, :, None].expand(-1, 3, -1, side))


def coarse_cutout(images: Tensor, seeds: Tensor, cutout: Cutout) -> Tensor:
    """Random rectangles until their areas add up to half of the image, or superpixels of about their size."""
    batch, _, side, _ = images.shape
    smallest, largest = cutout.pixels(cutout.sides, side)
    per_channel = _per_channel(seeds)[:, None]
    if cutout.shape == "superpixel":
        regions = superpixels(images, max(2, (smallest + largest) // 2)).flatten(1)
        draws = uniform(seeds, 1, 3, (side // 2 + 1) ** 2)  # one for each region of the finest grid
        chosen = torch.where(per_channel[..., None], draws, draws[:, :1]) < 1 - math.exp(-CUTOUT_AREA)
        return chosen.gather(2, regions[:, None].expand(-1, 3, -1)).view_as(images)

    expected = 3 * CUTOUT_AREA * side**2 / ((smallest + largest) / 2) ** 2
    count = math.ceil(expected + 6 * math.sqrt(expected)) + 6  # enough, to six deviations; the rest go unused
    sides = integers(seeds, 1, smallest, largest, 2, count)
    areas = sides.prod(1)
    used = areas.cumsum(1) - areas < CUTOUT_AREA * side**2 * torch.where(per_channel, 3, 1)
    if cutout.placement == "detail":
        corners = (_detailed_places(images, uniform(seeds, 2, count)) - sides // 2).clamp(min=0).minimum(side - sides)
    else:
        corners = (uniform(seeds, 2, 2, count) * (side - sides + 1)).long()
    channel = integers(seeds, 3, 0, 2, count) * per_channel

    # A rectangle is +1 and -1 at its four corners, summed along both axes.
    (top, left), (bottom, right) = corners.unbind(1), (corners + sides).unbind(1)
    steps = torch.zeros(batch, 3 * (side + 1) ** 2, dtype=torch.int16, device=images.device)
    for row, column, sign in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        steps.scatter_add_(1, (channel * (side + 1) + row) * (side + 1) + column, used.short() * sign)
    planes = steps.view(batch, 3, side + 1, side + 1).cumsum_(2).cumsum_(3)[..., :side, :side] > 0
    return planes | (planes[:, :1] & ~per_channel[..., None, None])


def _detailed_places(images: Tensor, draws: Tensor) -> Tensor:
    """(B, 2, N) rows and columns, drawn in proportion to the local contrast."""
    grey = images.mean(1, keepdim=True)
    contrast = (grey - F.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)).abs().flatten(1) + 1e-4
    cumulative = contrast.cumsum(1)
    places = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
    return torch.stack([places // images.shape[-1], places % images.shape[-1]], 1)


CORRUPTIONS: dict[Corruption, Callable[[Tensor, Tensor, Cutout], Tensor]] = {
    "orig": original,
    "cc": coarse_cutout,
    "has": hide_and_seek,
}
