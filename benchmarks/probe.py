"""python -m benchmarks.probe, after the pre-training study: what each frozen encoder knows of the classes.

It tells a working pre-training from a faulty one where fine-tuning is too short to, and reads no test image.
"""

from pathlib import Path

import torch
import torch.nn.functional as F

from thriftseg.data.index import LABELLED_INDEX, LabelledIndex
from thriftseg.data.sampling.samples import CentreCrops
from thriftseg.formats.card import CARD_FILE, Architecture, PretrainedCard
from thriftseg.models.networks import build_network
from thriftseg.models.normaliser import Normaliser
from thriftseg.models.transfer import transfer
from thriftseg.runtime import workspace
from thriftseg.training.batches import collate

SIDE, CELL = 128, 16


@torch.no_grad()
def probe(start: Path, classes: int) -> tuple[int, float]:
    """The tensors that were transferred, and the mean recall of a class-balanced ridge regression on val."""
    card = PretrainedCard.read(start / CARD_FILE)
    torch.manual_seed(0)
    # Left in training mode, since a random start has no batch-norm statistics of its own.
    network = build_network(Architecture(network="unet", encoder=card.encoder), classes)
    moved = transfer(start, network)
    (train, labels), (val, truth) = (_cells(network, card, split, classes) for split in ("train", "val"))
    mean, deviation = train.mean(0), train.std(0) + 1e-3
    train, val = (F.pad((cells - mean) / deviation, (0, 1), value=1) for cells in (train, val))
    weighted = train / torch.bincount(labels)[labels, None] / classes
    ridge = weighted.T @ train + torch.eye(train.shape[1])
    guesses = (val @ torch.linalg.solve(ridge, weighted.T @ F.one_hot(labels, classes).float())).argmax(1)
    recalls = [(guesses[truth == label] == label).float().mean() for label in truth.unique()]
    return len(moved), float(torch.stack(recalls).mean())


def _cells(network, card: PretrainedCard, split: str, classes: int) -> tuple[torch.Tensor, torch.Tensor]:
    """All four maps' features in each labelled cell of the centre crops, and the label at its middle."""
    crops = CentreCrops(LabelledIndex.read(LABELLED_INDEX).held_out(split), SIDE)
    batch = collate([crops[number, 0] for number in range(len(crops))])
    maps = network.encoder(Normaliser(card.normalisation)(batch["image"]))
    features = torch.cat([F.adaptive_avg_pool2d(each, SIDE // CELL) for each in maps], 1).permute(0, 2, 3, 1)
    labels = batch["mask"][:, CELL // 2 :: CELL, CELL // 2 :: CELL].long()
    return features[labels < classes], labels[labels < classes]


if __name__ == "__main__":
    count = len(LabelledIndex.read(LABELLED_INDEX).classes)
    for file in sorted(workspace.PRETRAINED.glob(f"*/{CARD_FILE}")):
        tensors, recall = probe(file.parent, count)
        print(f"{file.parent.name}: {tensors} tensors transferred, mean recall {recall:.3f}", flush=True)
