"""CutMix (Yun et al. 2019), on a batch's device."""

import torch
from torch import Tensor

from thriftseg.data.sampling.noise import uniform

CUTMIX_AREA = (0.02, 0.4)


def cutmix(images: Tensor, labels: Tensor, seeds: Tensor, stream: int) -> tuple[Tensor, Tensor]:
    """Half of the (B, S, S, bands) images get a box from another image, with its labels."""
    chance, area, aspect, down, across = uniform(seeds, stream, 5, 1).unbind(1)
    area = CUTMIX_AREA[0] + area * (CUTMIX_AREA[1] - CUTMIX_AREA[0])
    places = (torch.arange(images.shape[1], device=images.device) + 0.5) / images.shape[1]

    def span(start: Tensor, stretch: Tensor) -> Tensor:
        length = (area * stretch).sqrt().clamp(max=1)
        return (places >= start * (1 - length)) & (places < start * (1 - length) + length) & (chance < 0.5)

    box = span(down, 3 ** (2 * aspect - 1))[:, :, None] & span(across, 3 ** (1 - 2 * aspect))[:, None]
    return torch.where(box[..., None], images.roll(1, 0), images), torch.where(box, labels.roll(1, 0), labels)
