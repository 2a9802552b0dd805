"""Cross-entropy and soft Jaccard over the global batch. A pixel whose label is no class counts in neither."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from thriftseg.losses.reduction import Total, full_precision, whole_batch
from thriftseg.losses.separable import multiplied

JACCARD_SMOOTHING = 1e-3
MOST_AT_ONCE, MOST_KEPT = 2**25, 2**28
"""Full-size logits. Above the second number, they are computed again for the gradient rather than kept."""


def segmentation_losses(
    logits: Tensor, labels: Tensor, total: Total = whole_batch, label_smoothing: float = 0
) -> tuple[Tensor, Tensor]:
    """(B, C, h, w) logits, upsampled here to the (B, H, W) labels, to (cross-entropy, Jaccard loss).

    Both are zero when no pixel is labelled, and a class that is absent from the batch adds nothing to the Jaccard loss.
    """
    classes = logits.shape[1]
    with full_precision(logits):
        logits = logits.float().contiguous()
        values = classes * labels[0].numel()
        # On a CPU, one image's full-size logits stay in the cache and a batch's don't.
        at_once = 1 if logits.device.type == "cpu" else max(1, MOST_AT_ONCE // values)
        summed = partial(checkpoint, _sums, use_reentrant=False) if values * len(logits) > MOST_KEPT else _sums
        parts = zip(logits.split(at_once), labels.split(at_once), strict=True)
        sums = torch.stack([summed(part, truth, label_smoothing) for part, truth in parts])
        cross_entropy, overlap, predicted, true = total(sums.sum(0))
        jaccard = (overlap + JACCARD_SMOOTHING) / (predicted + true - overlap + JACCARD_SMOOTHING)
        return cross_entropy.sum() / true.sum().clamp(min=1), ((1 - jaccard) * (true > 0)).sum() / classes


def _sums(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    if logits.shape[2:] != labels.shape[1:]:
        for axis in (-2, -1):
            logits = multiplied(logits, axis, _bilinear, logits.shape[axis], labels.shape[axis])
    return _ClassSums.apply(logits.flatten(2), labels, smoothing)


def _bilinear(side: int, size: int, device: torch.device) -> Tensor:
    return F.interpolate(torch.eye(side, device=device)[None], size, mode="linear")[0]


class _ClassSums(torch.autograd.Function):
    """(B, C, pixels) logits to (4, C) sums: the cross-entropy and the probability on each class's own pixels, its
    probability on all labelled pixels, and its pixels. The written-out gradient takes fewer passes than autograd's."""

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        labels, classes = labels.flatten(1)[:, None], logits.shape[1]
        labelled, labels = (labels < classes).float(), labels.clamp(max=classes - 1).long()
        probabilities = logits.softmax(1)
        of_truth = probabilities.gather(1, labels)
        cross_entropy = -of_truth.clamp(min=torch.finfo().tiny).log()
        if smoothing:
            cross_entropy += smoothing * (logits.gather(1, labels) - logits.mean(1, keepdim=True))
        per_pixel = torch.cat([cross_entropy * labelled, of_truth * labelled, labelled], 1)
        by_truth = per_pixel.new_zeros(len(labels), 3, classes).scatter_add_(2, labels.expand(-1, 3, -1), per_pixel)
        cross_entropy, overlap, true = by_truth.sum(0)
        context.save_for_backward(probabilities, labels, labelled, of_truth)
        context.smoothing = smoothing
        return torch.stack([cross_entropy, overlap, (labelled @ probabilities.mT).sum(0)[0], true])

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        probabilities, labels, labelled, of_truth = context.saved_tensors
        by_cross_entropy, by_overlap = slopes[0][labels] * labelled, slopes[1][labels] * labelled * of_truth
        by_predicted = slopes[2].expand(len(labels), 1, -1)
        shared = by_cross_entropy - by_overlap - labelled * (by_predicted @ probabilities)
        gradient = torch.addcmul(shared, by_predicted.mT, labelled).mul_(probabilities)
        gradient.scatter_add_(1, labels, by_overlap - (1 - context.smoothing) * by_cross_entropy)
        if context.smoothing:
            gradient -= context.smoothing / probabilities.shape[1] * by_cross_entropy
        return gradient, None, None
