"""Post-processing by mean-field inference in a dense CRF (Kraehenbuehl and Koltun 2011)."""

import math

import torch
from torch import Tensor

from thriftseg.crf.kernels import Kernels
from thriftseg.crf.lattice import Lattice
from thriftseg.crf.pixels import check_colours, check_not_negative, check_positive, check_probabilities, pixel_features
from thriftseg.errors import ThriftsegError

MAX_WEIGHT = 40.0
MAX_EXPONENT = 80.0  # float32 overflows at e^88
CLASSES_AT_ONCE = 8  # up to one vector register of classes costs what one class does; more would leave the cache


@torch.no_grad()
def refine(
    image: Tensor,
    probabilities: Tensor,
    *,
    steps: int = 10,
    appearance_weight: float = 4.0,
    sigma_xy: float = 67.0,
    sigma_rgb: float = 3.0,
    smoothness_weight: float = 3.0,
    sigma_smoothness: float = 1.0,
    negligible: float = 0.001,
) -> Tensor:
    """Snap (C, H, W) class probabilities to the edges of an (H, W, 3) or grey (H, W) image of 0..255.

    Returns (C, H, W) float32 probabilities on the device of `probabilities`. Classes that together hold less than
    the share `negligible` of the image keep their last messages instead of getting new ones; 0 updates them all.
    """
    check_positive(sigma_xy=sigma_xy, sigma_rgb=sigma_rgb, sigma_smoothness=sigma_smoothness)
    check_not_negative(steps=steps, appearance_weight=appearance_weight, smoothness_weight=smoothness_weight)
    if appearance_weight + smoothness_weight > MAX_WEIGHT:
        raise ThriftsegError(f"The dense CRF's two weights may add up to {MAX_WEIGHT:g} at most.")
    if not 0 <= negligible < 1:
        raise ThriftsegError(f"The dense CRF's negligible must be at least 0 and below 1, not {negligible}.")
    _check_inputs(image, probabilities)
    _, height, width = probabilities.shape
    device = probabilities.device
    with torch.autocast(device.type, enabled=False):
        colours = image.to(device).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        appearance = Lattice(pixel_features(colours, sigma_xy, sigma_xy, sigma_rgb))
        ones = torch.ones(height, width, dtype=torch.float32, device=device)
        kernels = Kernels(appearance, appearance_weight, smoothness_weight, sigma_smoothness, ones)
        prior = probabilities.float().flatten(1).contiguous()
        return _mean_field(prior, kernels, steps, negligible).view(probabilities.shape)


def _check_inputs(image: Tensor, probabilities: Tensor) -> None:
    if not (isinstance(image, Tensor) and isinstance(probabilities, Tensor)):
        raise ThriftsegError("refine takes tensors: convert arrays with torch.tensor.")
    size = probabilities.shape[1:]
    if probabilities.ndim != 3 or not probabilities.numel() or image.shape not in (size, (*size, 1), (*size, 3)):
        raise ThriftsegError(
            "refine needs an (H, W, 3) or (H, W) image and (C, H, W) probabilities of the same size, "
            f"not {tuple(image.shape)} and {tuple(probabilities.shape)}."
        )
    check_colours(image)
    check_probabilities(probabilities, class_axis=0)
    if probabilities.sum().isnan():
        raise ThriftsegError("refine was given probabilities that contain NaN.")


def _mean_field(prior: Tensor, kernels: Kernels, steps: int, negligible: float) -> Tensor:
    """The (classes, pixels) beliefs after `steps` updates, held on the way as scores = prior x exp(messages).

    Every class takes the first step. That sharpens the beliefs so much that few classes are left holding any pixels,
    and the work goes on with those. The others keep their scores, and count in each pixel's total.
    """
    live = torch.arange(len(prior), device=prior.device)
    all_scores = scores = prior.clone()
    total = scores.sum(0)
    settled = torch.zeros_like(total)
    for step in range(steps):
        if step and len(scores) > CLASSES_AT_ONCE:
            keep, drop = _split_by_area(scores, total, negligible)
            if len(drop):
                for row, number in zip(drop.tolist(), live[drop].tolist(), strict=True):
                    settled += all_scores[number].copy_(scores[row])
                live, prior, scores = live[keep], prior.index_select(0, keep), scores.index_select(0, keep)
        for some_scores, some_prior in zip(scores.split(CLASSES_AT_ONCE), prior.split(CLASSES_AT_ONCE), strict=True):
            # In place: fresh memory of this size costs more than the arithmetic.
            kernels.messages(some_scores, total, out=some_scores).clamp_(max=MAX_EXPONENT).exp_().mul_(some_prior)
        total = scores.sum(0).add_(settled)
    if scores is not all_scores:
        all_scores.index_copy_(0, live, scores)
    return all_scores.div_(total)


def _split_by_area(scores: Tensor, total: Tensor, negligible: float) -> tuple[Tensor, Tensor]:
    """The rows to keep, topped up to whole passes of the filter, and the rows of the smallest classes."""
    # Squared beliefs count the pixels that a class holds, and not the faint trace that it has everywhere.
    areas = torch.stack([(row / total).square_().sum() for row in scores])
    areas, smallest_first = areas.sort(stable=True)
    needed = int((areas.cumsum(0) >= negligible * areas.sum()).sum())
    kept = max(1, math.ceil(needed / CLASSES_AT_ONCE)) * CLASSES_AT_ONCE
    return smallest_first[-kept:], smallest_first[:-kept]
