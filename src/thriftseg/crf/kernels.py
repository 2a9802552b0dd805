"""The two pairwise kernels of the refinement, each normalised symmetrically."""

import math

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from thriftseg.crf.lattice import Lattice


class Kernels:
    """Appearance on the lattice plus smoothness as a convolution, which on a plain grid is quicker."""

    def __init__(
        self, appearance: Lattice, appearance_weight: float, smoothness_weight: float, sigma: float, ones: Tensor
    ) -> None:
        """`ones` is an (H, W) plane of ones: it gives the size and the device."""
        self._size = ones.shape
        radius = min(math.ceil(2 * sigma), max(self._size))
        taps = torch.arange(-radius, radius + 1).to(ones).div_(sigma).square_().div_(-2).exp_()[None]
        self._passes = [taps.T * taps] if radius <= 2 else [taps, taps.T]  # separating pays only for wide kernels
        self._smoothness_weight = smoothness_weight
        self._norm = self._smooth(ones.view(-1, 1)).rsqrt_().flatten()
        # Both kernels get input and output scaled by the smoothness norm; the lattice's own weights make up the rest.
        correction = appearance(ones.view(-1, 1)).rsqrt_().flatten().div_(self._norm)
        appearance.rescale(correction, appearance_weight * correction)
        self._appearance = appearance

    def messages(self, scores: Tensor, total: Tensor, out: Tensor) -> Tensor:
        """What the beliefs `scores / total` add to the logits. `scores` and `out` are (classes, pixels)."""
        values = torch.mul(scores.T, (self._norm / total)[:, None], out=scores.new_empty(scores.shape[::-1]))
        filtered = self._appearance(values).add_(self._smooth(values), alpha=self._smoothness_weight)
        return torch.mul(filtered.T, self._norm, out=out)

    def _smooth(self, values: Tensor) -> Tensor:
        pixels, classes = values.shape
        planes = values.view(1, *self._size, classes).permute(0, 3, 1, 2)
        for taps in self._passes:
            planes = conv2d(planes, taps.repeat(classes, 1, 1, 1), padding="same", groups=classes)
        return planes.permute(0, 2, 3, 1).reshape(pixels, classes)
