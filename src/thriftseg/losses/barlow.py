"""Barlow Twins' loss (Zbontar et al. 2021)."""

import torch
from torch import Tensor

from thriftseg.losses.reduction import Total, batch_mean, full_precision, whole_batch


def barlow_terms(first: Tensor, second: Tensor, total: Total = whole_batch) -> tuple[Tensor, Tensor]:
    """The invariance and redundancy terms of two views' (B, D) embeddings, over the global batch."""
    with full_precision(first):
        views = torch.stack([first, second], 1).float()
        views = views - batch_mean(views, total)
        views = views * torch.rsqrt(batch_mean(views.square(), total) + 1e-5)
        correlation = total(views[:, 0].T @ views[:, 1]) / total(views.new_full((), len(views)))
        diagonal = correlation.diagonal()
        return (1 - diagonal).square().sum(), correlation.square().sum() - diagonal.square().sum()
