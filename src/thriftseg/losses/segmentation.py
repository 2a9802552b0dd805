"""Cross-entropy and soft Jaccard over the global batch. A pixel whose label is no class counts in neither."""

import torch
import torch.nn.functional as F
from torch import Tensor

from thriftseg.losses.reduction import Total, full_precision, whole_batch

JACCARD_SMOOTHING = 1e-3


def segmentation_losses(
    logits: Tensor, labels: Tensor, total: Total = whole_batch, label_smoothing: float = 0
) -> tuple[Tensor, Tensor]:
    """(B, C, h, w) logits, upsampled here to the (B, H, W) labels, to (cross-entropy, Jaccard loss).

    Both are zero when no pixel is labelled, and a class that is absent from the batch adds nothing to the Jaccard loss.
    """
    classes = logits.shape[1]
    with full_precision(logits):
        logits = logits.float().contiguous()
        # On a CPU, one image's full-size logits stay in the cache and a batch's don't.
        at_once = 1 if logits.device.type == "cpu" else len(logits)
        sums = torch.stack(
            [
                _class_sums(*part, label_smoothing)
                for part in zip(logits.split(at_once), labels.split(at_once), strict=True)
            ]
        )
        surprise, overlap, predicted, true = total(sums.sum(0))
        jaccard = (overlap + JACCARD_SMOOTHING) / (predicted + true - overlap + JACCARD_SMOOTHING)
        return surprise.sum() / true.sum().clamp(min=1), ((1 - jaccard) * (true > 0)).sum() / classes


def _class_sums(logits: Tensor, labels: Tensor, label_smoothing: float) -> Tensor:
    classes = logits.shape[1]
    log_probabilities = F.interpolate(logits, labels.shape[1:], mode="bilinear").log_softmax(1).flatten(2)
    labelled = (labels < classes).flatten(1).float()
    labels = labels.flatten(1).clamp(max=classes - 1).long()
    of_truth = log_probabilities.gather(1, labels[:, None])[:, 0]
    of_target = of_truth.lerp(log_probabilities.mean(1), label_smoothing) if label_smoothing else of_truth
    per_pixel = torch.stack([-of_target, of_truth.exp(), torch.ones_like(of_truth)], 1) * labelled[:, None]
    by_truth = per_pixel.new_zeros(len(labels), 3, classes).scatter_add(2, labels[:, None].expand(-1, 3, -1), per_pixel)
    surprise, overlap, true = by_truth.sum(0)
    predicted = (log_probabilities.exp() @ labelled[..., None]).sum(0)[:, 0]
    return torch.stack([surprise, overlap, predicted, true])
