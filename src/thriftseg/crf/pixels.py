"""Pixels as points of the lattice, and the checks that the loss and the refinement share."""

import math

import torch
from torch import Tensor

from thriftseg.errors import ThriftsegError

SUM_TOLERANCE = 0.05  # well above the rounding of bfloat16


def pixel_features(images: Tensor, sigma_x: float, sigma_y: float, sigma_rgb: float) -> Tensor:
    """(B, 1 or 3, H, W) images to (5, B x H x W) positions and colours, in standard deviations."""
    batch, _, height, width = images.shape
    features = torch.empty(5, batch, height, width, dtype=torch.float32, device=images.device)
    features[0] = torch.arange(width, dtype=torch.float32, device=images.device) / sigma_x
    features[1] = torch.arange(height, dtype=torch.float32, device=images.device)[:, None] / sigma_y
    features[2:].copy_(images.detach().transpose(0, 1)).div_(sigma_rgb)  # grey fills all three, as its RGB copy would
    return features.flatten(1)


def check_colours(colours: Tensor) -> None:
    if colours.dtype == torch.uint8:
        return
    colours = colours.detach().float()
    low, high = (float(bound) for bound in colours.aminmax())
    in_range = -1 < low <= high < 256  # resizing may round a little past either end
    if not in_range or (high <= 1 and colours.frac().any()):
        raise ThriftsegError(
            f"The dense CRF needs colours in 0..255, not {low:.3g}..{high:.3g}: pass uint8, before normalisation."
        )


def check_probabilities(probabilities: Tensor, class_axis: int) -> None:
    """Refuse logits and the like. NaN passes: after an overflow, a gradient scaler expects a NaN loss, not an error."""
    values = probabilities.detach()
    if (values.amin() < 0) | ((values.sum(class_axis, dtype=torch.float32) - 1).abs().amax() > SUM_TOLERANCE):
        raise ThriftsegError("The dense CRF needs probabilities that add up to 1 over the classes: apply a softmax.")


def check_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 < value < math.inf:
            raise ThriftsegError(f"The dense CRF's {name} must be a positive number, not {value}.")


def check_not_negative(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < math.inf:
            raise ThriftsegError(f"The dense CRF's {name} must be 0 or more, not {value}.")
