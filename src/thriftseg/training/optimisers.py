"""Optimisers and rate schedules."""

import math
from typing import Any

import torch
from timm.optim import Lars
from torch.optim import Optimizer

from thriftseg.settings.recipes import Schedule

MOMENTUM = 0.9
POLY_POWER = 1.2
LARS_VECTOR_RATE = 0.0048 / 0.2


def _lars(groups: list[dict[str, Any]], rate: float, decay: float) -> Optimizer:
    """As Barlow Twins uses it: one-dimensional parameters get a lower rate, no decay and no trust ratio."""
    parted = []
    for group in groups:
        parameters, own_rate = list(group["params"]), group.get("lr", rate)
        matrices, vectors = [p for p in parameters if p.ndim > 1], [p for p in parameters if p.ndim <= 1]
        parted.append({"params": matrices, "lr": own_rate, "weight_decay": decay, "always_adapt": True})
        parted.append({"params": vectors, "lr": own_rate * LARS_VECTOR_RATE})
    return Lars(parted, momentum=MOMENTUM)


def build_optimiser(groups: list[dict[str, Any]], schedule: Schedule) -> Optimizer:
    rate, decay = schedule.learning_rate, schedule.weight_decay
    if schedule.optimiser == "lars":
        return _lars(groups, rate * schedule.batch_size / 256, decay)
    if schedule.optimiser == "sgd":
        sgd = torch.optim.SGD(groups, rate, momentum=MOMENTUM, weight_decay=decay, fused=True)
        # The fused step would leave these uninitialised if the fp16 scaler skipped the first one.
        for parameter in (parameter for group in sgd.param_groups for parameter in group["params"]):
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return sgd
    adam = torch.optim.AdamW if schedule.optimiser == "adamw" else torch.optim.Adam
    return adam(groups, rate, weight_decay=decay, fused=True)


def rate_factor(schedule: Schedule, step: int, steps: int) -> float:
    warmup = round(schedule.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    done = (step - warmup) / (steps - warmup)
    left = (1 + math.cos(math.pi * done)) / 2 if schedule.decay == "cosine" else (1 - done) ** POLY_POWER
    return schedule.final_rate + (1 - schedule.final_rate) * left
