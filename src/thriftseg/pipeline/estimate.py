"""How long a study will take, from timing each of its networks here for a moment."""

import math
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch

from thriftseg.hardware import autocast, autocast_dtype, default_device
from thriftseg.models.card import Architecture, Scale
from thriftseg.models.networks import build_network
from thriftseg.plan.recipes import BarlowTwins
from thriftseg.plan.stages import FinetunePlan, PretrainPlan, StagePlan, TeachPlan

Shapes = list[tuple[int, int]]
"""Each image's height and width."""

STAGE_SECONDS = 8
"""Imports, loading and tracking."""
TIMED_SIDE = 224
BACKWARD_SHARE = 2.2
"""Of the forward pass's time."""
FROZEN_DECODER_SHARE = 0.045
CRF_SECONDS_PER_PIXEL = 1e-6
FEATURE_BYTES_PER_PIXEL = 4


class Measured(NamedTuple):
    seconds_per_pixel: float
    """Of a forward pass."""
    weight_bytes: int


class DataSize(NamedTuple):
    train: Shapes
    val: Shapes
    test: Shapes
    pool: int
    """Unlabelled images to train on."""
    classes: int


class Estimate(NamedTuple):
    seconds: dict[str, float]
    """Of each stage that runs a network."""
    features_seconds: float
    """Spent by whichever stage with a frozen encoder runs first."""
    kept_bytes: int
    """Of cached features, and of the weights that DVC and MLflow each keep."""


def estimate(plans: dict[str, StagePlan], data: DataSize) -> Estimate:
    train, val, test, pool, classes = data
    pool = pool or len(train)
    ranks = max(1, torch.cuda.device_count())
    seconds, features_seconds, kept_bytes, cached_pixels, slowest_image = {}, 0.0, 0, 0, 0.0
    for stage, plan in plans.items():
        if isinstance(plan, TeachPlan):
            seconds[stage] = STAGE_SECONDS + slowest_image * min(plan.images or pool, pool)
        if not isinstance(plan, PretrainPlan | FinetunePlan):
            continue
        recipe = plan.recipe
        unet = Architecture(network="unet", encoder=plan.encoder) if isinstance(plan, PretrainPlan) else None
        forward, weight_bytes = _measure(unet or plan.architecture, classes)  # type: ignore[union-attr]
        steps = recipe.total_steps(pool if unet else len(train))
        training = (1 + BACKWARD_SHARE) * forward * steps * recipe.batch_size * recipe.size**2 / ranks
        kept_bytes += 2 * weight_bytes
        if isinstance(plan, PretrainPlan):
            views = 1.4 if isinstance(recipe, BarlowTwins) else 1  # two, but no decoder
            seconds[stage] = STAGE_SECONDS + training * views
            continue
        scored = _pixels(plan, val) * (1 + recipe.validations) + _pixels(plan, test)
        slowest_image = max(slowest_image, forward * _pixels(plan, val) / len(val))
        work = training * (3.3 if plan.consistency else 1) + forward * scored  # two strong views and the teacher's
        seconds[stage] = STAGE_SECONDS + work * (FROZEN_DECODER_SHARE if plan.frozen_views else 1)
        if plan.frozen_views:
            cached_pixels = _pixels(plan, train) * plan.frozen_views + _pixels(plan, val + test)
            features_seconds = forward * cached_pixels
        if plan.postprocess:
            seconds[stage] += forward * _pixels(plan, val + test)
            seconds[stage] += CRF_SECONDS_PER_PIXEL * sum(map(math.prod, val + test))
    return Estimate(seconds, features_seconds, kept_bytes + cached_pixels * FEATURE_BYTES_PER_PIXEL)


def _pixels(plan: FinetunePlan, shapes: Shapes) -> int:
    scale = Scale(factor=plan.scale) if plan.scale else Scale(short_side=plan.recipe.short_side or plan.recipe.size)
    return sum(math.prod(scale.size_for(*shape)) for shape in shapes)


@cache
def _measure(architecture: Architecture, classes: int) -> Measured:
    device = default_device()
    network = build_network(architecture, classes).to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    images = torch.zeros(32 if device.type == "cuda" else 4, 3, TIMED_SIDE, TIMED_SIDE, device=device)
    with torch.no_grad(), autocast(device, autocast_dtype(device)):
        seconds = min(_timed(lambda: network.coarse(images).sum().item()) for _ in range(3))
    return Measured(seconds / images[:, 0].numel(), sum(tensor.nbytes for tensor in network.state_dict().values()))


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
