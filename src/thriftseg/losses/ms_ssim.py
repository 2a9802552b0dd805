"""Multi-scale structural similarity (Wang et al. 2003) that is quick and always has a finite gradient."""

import torch
import torch.nn.functional as F
from torch import Tensor

from thriftseg.losses.reduction import full_precision
from thriftseg.losses.separable import multiplied

WINDOW, SIGMA = 11, 1.5
C1, C2 = 0.01**2, 0.03**2
SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
FLOOR = 1e-3
"""A scale's similarity is raised to a small power, whose slope at zero is infinite."""


def ms_ssim(first: Tensor, second: Tensor) -> Tensor:
    """(B,) similarities of square (B, C, S, S) images on the 0..1 scale. Under 161 px, fewer scales are used."""
    scales = sum(first.shape[-1] > (WINDOW - 1) * 2**scale for scale in range(len(SCALE_WEIGHTS)))
    stretch = sum(SCALE_WEIGHTS) / sum(SCALE_WEIGHTS[:scales])
    with full_precision(first):
        first, second = first.float().contiguous(), second.float().contiguous()
        product = first.new_ones(())
        for scale in range(scales):
            # In sums and differences, four blurs do the work of five.
            total, difference = first + second, first - second
            mean_total, mean_difference, total_power, difference_power = (
                _blurred(image) for image in (total, difference, total.square(), difference.square())
            )
            mean_total, mean_difference = mean_total.square(), mean_difference.square()
            similarity = _agreement(total_power - mean_total, difference_power - mean_difference, C2)
            if scale == scales - 1:
                similarity = similarity * _agreement(mean_total, mean_difference, C1)
            else:
                first, second = (F.avg_pool2d(image, 2, padding=image.shape[-1] % 2) for image in (first, second))
            product = product * similarity.mean((2, 3)).clamp(min=FLOOR) ** (SCALE_WEIGHTS[scale] * stretch)
        return product.mean(1)


def _agreement(of_sum: Tensor, of_difference: Tensor, constant: float) -> Tensor:
    """(2xy + c) / (x^2 + y^2 + c), from (x + y)^2 and (x - y)^2."""
    return 1 - 2 * of_difference / (of_sum + of_difference + 2 * constant)


def _blurred(images: Tensor) -> Tensor:
    side = images.shape[-1]
    return multiplied(multiplied(images, -1, _window, side), -2, _window, side)


def _window(side: int, device: torch.device) -> Tensor:
    """Blurs without padding."""
    places = torch.arange(side, device=device)
    offsets = places[:, None] - places[: side - WINDOW + 1] - WINDOW // 2
    window = torch.exp(-offsets.square() / (2 * SIGMA**2)) * (offsets.abs() <= WINDOW // 2)
    return window / window.sum(0)
