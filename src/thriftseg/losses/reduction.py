"""How a loss is told about the rest of the global batch."""

from collections.abc import Callable

import torch
from torch import Tensor

Total = Callable[[Tensor], Tensor]
"""Sums a tensor over everyone who holds a part of the batch, differentiably."""


def whole_batch(tensor: Tensor) -> Tensor:
    """The `Total` of a batch that is all here."""
    return tensor


def batch_mean(values: Tensor, total: Total) -> Tensor:
    """The mean along the first dimension, over the global batch."""
    sums = total(torch.cat([values.sum(0).flatten(), values.new_full((1,), len(values))]))
    return (sums[:-1] / sums[-1]).view(values.shape[1:])


def full_precision(tensor: Tensor) -> torch.autocast:
    return torch.autocast(tensor.device.type, enabled=False)
