"""Run alone or under torchrun; writes what the ranks computed together."""

import json
import sys
from pathlib import Path

import psutil
import torch

from tests.toy_task import ToyTask, schedule
from thriftseg.crf.loss import DenseCRFLoss
from thriftseg.losses.barlow import barlow_terms
from thriftseg.losses.segmentation import segmentation_losses
from thriftseg.tracking.event_log import EventLog
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import joined_ranks


def loss_and_gradient(ranks, loss_of, outputs, *others):
    own = slice(ranks.rank, None, ranks.count)
    outputs = outputs.clone().requires_grad_()
    loss = sum(loss_of(outputs[own], *(other[own] for other in others), ranks.total))
    loss.backward()
    gradient = ranks.total(outputs.grad) / ranks.count  # what DDP does
    return [loss.item(), *gradient.flatten().tolist()]


def crf_terms(logits, images, region, total):
    return [DenseCRFLoss(scale=1)(images, logits.softmax(1), region, total)]


def compute(ranks):
    torch.manual_seed(0)
    labels = torch.tensor([0, 0, 1, 255, 2], dtype=torch.uint8)[:, None, None].expand(-1, 4, 4)
    images = torch.rand(5, 3, 6, 6) * torch.tensor([255, 5, 100, 20, 255])[:, None, None, None]
    padded = torch.tensor([True, False, True, False, True])[:, None, None].expand(-1, 6, 6)  # all of the second rank's
    results = {
        "crf": loss_and_gradient(ranks, crf_terms, torch.randn(5, 4, 6, 6), images, torch.ones_like(padded)),
        "crf on padding": loss_and_gradient(ranks, crf_terms, torch.randn(5, 4, 6, 6), images, padded),
        "barlow": loss_and_gradient(ranks, barlow_terms, torch.randn(5, 3), torch.randn(5, 3)),
        "jaccard": loss_and_gradient(ranks, segmentation_losses, torch.randn(5, 4, 2, 2), labels),
    }
    for name, val in (("uneven", 11), ("fewer samples than ranks", 1)):
        task = ToyTask(val=val, fragile=False)
        curves = Trainer(task, schedule(), 0, ranks).fit("toy", EventLog(), None).curves
        results[name] = [value for key in ("val/loss", "val/number", "train/loss") for _, value in curves[key]]
    return results


if __name__ == "__main__":
    with joined_ranks() as ranks:
        results = compute(ranks)
        family = [psutil.Process(), psutil.Process().parent()]
        listening = [c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"]
        if ranks.is_first:
            Path(sys.argv[1]).write_text(json.dumps({"results": results, "ranks": ranks.count, "listening": listening}))
