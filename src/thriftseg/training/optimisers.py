"""Optimisers and rate schedules."""

import math
from typing import Any

import torch
from torch.optim import Optimizer

from thriftseg.plan.recipes import Schedule

MOMENTUM = 0.9
POLY_POWER = 1.2


class Lars(Optimizer):
    """As Barlow Twins uses it: one-dimensional parameters get a lower rate, no decay and no trust ratio."""

    ETA = 0.001
    VECTOR_RATE = 0.0048 / 0.2

    def __init__(self, groups: list[dict[str, Any]], lr: float, weight_decay: float) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            trained = [parameter for parameter in group["params"] if parameter.grad is not None]
            if matrices := [parameter for parameter in trained if parameter.ndim > 1]:
                updates = [matrix.grad for matrix in matrices]
                torch._foreach_add_(updates, matrices, alpha=group["weight_decay"])
                sizes, steps = (torch.stack(torch._foreach_norm(tensors)) for tensors in (matrices, updates))
                trust = torch.where((sizes > 0) & (steps > 0), self.ETA * sizes / steps, 1)
                torch._foreach_mul_(updates, list(trust.unbind()))
                self._descend(matrices, group["lr"])
            if vectors := [parameter for parameter in trained if parameter.ndim <= 1]:
                self._descend(vectors, group["lr"] * self.VECTOR_RATE)

    def _descend(self, parameters: list[Any], rate: float) -> None:
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["velocity"] = torch.zeros_like(parameter)
        velocities = [self.state[parameter]["velocity"] for parameter in parameters]
        torch._foreach_mul_(velocities, MOMENTUM)
        torch._foreach_add_(velocities, [parameter.grad for parameter in parameters])
        torch._foreach_add_(parameters, velocities, alpha=-rate)


def build_optimiser(groups: list[dict[str, Any]], schedule: Schedule) -> Optimizer:
    rate, decay = schedule.learning_rate, schedule.weight_decay
    if schedule.optimiser == "lars":
        return Lars(groups, rate * schedule.batch_size / 256, decay)
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(groups, rate, momentum=MOMENTUM, weight_decay=decay, fused=True)
    adam = torch.optim.AdamW if schedule.optimiser == "adamw" else torch.optim.Adam
    return adam(groups, rate, weight_decay=decay, fused=True)


def rate_factor(schedule: Schedule, step: int, steps: int) -> float:
    warmup = round(schedule.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    done = (step - warmup) / (steps - warmup)
    left = (1 + math.cos(math.pi * done)) / 2 if schedule.decay == "cosine" else (1 - done) ** POLY_POWER
    return schedule.final_rate + (1 - schedule.final_rate) * left
