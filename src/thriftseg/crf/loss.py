"""The dense-CRF loss (Tang et al. 2018), as the share of similar pixel pairs whose labels disagree."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from thriftseg.crf.lattice import Lattice
from thriftseg.crf.pixels import check_colours, check_not_negative, check_positive, check_probabilities, pixel_features
from thriftseg.errors import ThriftsegError
from thriftseg.losses.reduction import Total, whole_batch


class DenseCRFLoss(nn.Module):
    """`weight` x the chance that two pixels get different labels, when pairs are drawn by their affinity.

    The affinity is Gaussian in position (`sigma_xy`, in pixels of the images given) and in colour (`sigma_rgb`, in
    levels of 0..255). Pairs are taken on a grid of `scale` times the images' size.
    """

    def __init__(
        self, weight: float = 1.0, sigma_rgb: float = 15.0, sigma_xy: float = 100.0, scale: float = 0.25
    ) -> None:
        super().__init__()
        check_not_negative(weight=weight)
        check_positive(sigma_rgb=sigma_rgb, sigma_xy=sigma_xy, scale=scale)
        self.weight = weight
        self.sigma_rgb = sigma_rgb
        self.sigma_xy = sigma_xy
        self.scale = scale

    def extra_repr(self) -> str:
        return f"weight={self.weight}, sigma_rgb={self.sigma_rgb}, sigma_xy={self.sigma_xy}, scale={self.scale}"

    def forward(
        self, images: Tensor, probabilities: Tensor, region: Tensor | None = None, total: Total = whole_batch
    ) -> Tensor:
        """The loss of softmax outputs (B, C, h, w), of any size, for images (B, 3 or 1, H, W) in 0..255.

        `region` (B, H, W) is False on padding. `total` sums a tensor over those who hold parts of the batch.
        """
        _check_inputs(images, probabilities, region)
        height, width = images.shape[2:]
        grid = (max(1, round(height * self.scale)), max(1, round(width * self.scale)))
        with torch.autocast(probabilities.device.type, enabled=False):
            # Channels last, so that the rows of (points, classes) need no transposing.
            soft = probabilities.float().contiguous(memory_format=torch.channels_last)
            if soft.shape[2:] != grid:
                soft = interpolate(soft, grid, mode="bilinear")
            soft = soft.permute(0, 2, 3, 1).flatten(0, 2)

            colours = _sample(images, grid).to(soft.device)
            sigma_x, sigma_y = self.sigma_xy * grid[1] / width, self.sigma_xy * grid[0] / height
            features = pixel_features(colours, sigma_x, sigma_y, self.sigma_rgb)
            points = torch.arange(len(soft), device=soft.device)
            if region is not None:
                inside = _sample(region, grid).to(soft.device, torch.bool)
                points = points[inside.flatten()]
                if not len(points):
                    return self.weight * _disagreement(soft[:0], soft.detach()[:0], total)
                colours = colours.movedim(1, -1)[inside]
                features, soft = features.index_select(1, points), soft.index_select(0, points)
            check_colours(colours)
            filtered = Lattice(features, points // (grid[0] * grid[1]))(soft.detach())
            return self.weight * _disagreement(soft, filtered, total)


def _disagreement(soft: Tensor, filtered: Tensor, total: Total) -> Tensor:
    """1 - sum(S'WS) / 1'W1 for (points, classes) soft labels S, with the published gradient -2WS over the same sum."""
    agreeing, affinity = total(torch.stack([(soft * filtered).sum(), filtered.sum()]))  # rows of S add up to 1
    agreement = agreeing / affinity.detach().clamp(min=torch.finfo().tiny)
    # S appears twice in S'WS but only once in the graph. The second term is 0, and doubles the gradient.
    return (affinity.detach().sign() - agreement.detach()).clamp(min=0) - 2 * (agreement - agreement.detach())


def _sample(planes: Tensor, grid: tuple[int, int]) -> Tensor:
    """The pixel at the centre of each grid cell. Averaging would invent colours along the edges."""
    for axis, cells in zip((-2, -1), grid, strict=True):
        centres = (2 * torch.arange(cells, device=planes.device) + 1) * planes.shape[axis] // (2 * cells)
        planes = planes.index_select(axis, centres)
    return planes


def _check_inputs(images: Tensor, probabilities: Tensor, region: Tensor | None) -> None:
    if images.ndim != 4 or images.shape[1] not in (1, 3) or not images.numel():
        raise ThriftsegError(f"DenseCRFLoss needs (B, 3, H, W) or (B, 1, H, W) images, not {tuple(images.shape)}.")
    batch, _, height, width = images.shape
    if probabilities.ndim != 4 or len(probabilities) != batch or probabilities.shape[1] < 2:
        raise ThriftsegError(
            f"DenseCRFLoss needs ({batch}, C, h, w) probabilities with C > 1, not {tuple(probabilities.shape)}."
        )
    if region is not None and region.shape != (batch, height, width):
        raise ThriftsegError(f"DenseCRFLoss needs a region of {(batch, height, width)}, not {tuple(region.shape)}.")
    check_probabilities(probabilities, class_axis=1)
