"""A task small enough to train hundreds of times, with dropout, batch norm and augmentation to make it fragile."""

import numpy as np
import torch
from torch import nn

from thriftseg.formats.card import Normalisation
from thriftseg.losses.reduction import batch_mean
from thriftseg.settings.recipes import Schedule
from thriftseg.training.task import Task


class Numbers:
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, key):
        inputs = np.random.default_rng(key[1]).normal(key[0] / self.count, size=4).astype(np.float32)
        return {"inputs": inputs, "number": key[0], "seed": key[1]}


class ToyTask(Task):
    def __init__(self, train=20, val=11, fragile=True):
        super().__init__(Normalisation(mean=(0, 0, 0), std=(1, 1, 1)))
        torch.manual_seed(0)
        middle = [nn.BatchNorm1d(8), nn.Dropout(0.3)] if fragile else []
        self.network = nn.Sequential(nn.Linear(4, 8), *middle, nn.Linear(8, 1))
        self.training_samples, self.validation_samples = Numbers(train), Numbers(val)

    def forward(self, batch, step):
        errors = (self.network(batch["inputs"])[:, 0] - batch["inputs"].sum(1)).square()
        return {"loss": batch_mean(errors, step.total), "number": batch_mean(batch["number"].float(), step.total)}


def schedule(**changes):
    usual = {"epochs": 6, "batch_size": 5, "optimiser": "adam", "learning_rate": 0.02, "validations": 3}
    return Schedule(**usual | {"precision": "fp32"} | changes)
