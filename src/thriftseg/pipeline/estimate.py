"""How long a study will take, from timing each of its networks here for a moment."""

import math
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch

from thriftseg.formats.card import Architecture
from thriftseg.models.networks import build_network
from thriftseg.runtime.hardware import autocast, autocast_dtype, default_device
from thriftseg.studies.plans import FinetunePlan, PretrainPlan, ScorePlan, StagePlan, TeachPlan, WeightsPlan

Shapes = list[tuple[int, int]]
"""Each image's height and width."""

STUDY_SECONDS, STAGE_SECONDS, TRAINING_SECONDS = 60, 1.5, 2
"""Imports, the short stages and the report; DVC's own time; and building and saving a network."""
OPENVINO_SHARE = 0.6
LABEL_SECONDS_PER_PIXEL = 6e-8
"""From logits to a scored mask."""
BEST_COPIES = 3
TIMED_SIDE = 224
BACKWARD_SHARE = 2.2
"""Of the forward pass's time."""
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


def estimate(plans: dict[str, StagePlan], data: DataSize, cores: int) -> Estimate:
    """`cores` are those of the whole study, if it runs on a CPU."""
    train, val, test, pool, classes = data
    pool, on_gpu = pool or len(train), default_device().type == "cuda"
    ranks = torch.cuda.device_count() if on_gpu else cores
    seconds, features_seconds, kept_bytes, cached_pixels, largest = {}, 0.0, 0, 0, 0

    def predicting(plan: FinetunePlan, shapes: Shapes, *, cached: bool = True) -> float:
        share = plan.method.work if cached and plan.method.cached_views else 1
        network = share * _measure(plan.architecture, classes).seconds_per_pixel * _pixels(plan, shapes)
        return network + (not on_gpu) * LABEL_SECONDS_PER_PIXEL * sum(map(math.prod, shapes))

    for stage, plan in plans.items():
        if isinstance(plan, PretrainPlan | FinetunePlan):
            forward, weight_bytes = _measure(plan.architecture, classes)
            steps = plan.recipe.total_steps(pool if isinstance(plan, PretrainPlan) else len(train))
            pixels = steps * plan.recipe.batch_size * plan.recipe.size**2
            seconds[stage] = TRAINING_SECONDS + (1 + BACKWARD_SHARE) * forward * pixels * plan.method.work
            largest = max(largest, weight_bytes)
            kept_bytes += 2 * weight_bytes * (isinstance(plan, PretrainPlan) or not plan.method.cached_views)
        if isinstance(plan, FinetunePlan):
            seconds[stage] += predicting(plan, val) * plan.recipe.validations
            if plan.method.cached_views:
                cached_pixels = _pixels(plan, train) * plan.method.cached_views + _pixels(plan, val + test)
                features_seconds = forward * cached_pixels * (1 if on_gpu else OPENVINO_SHARE) / ranks
        elif isinstance(plan, TeachPlan):
            slowest = max(predicting(teacher, val, cached=False) for teacher in plan.trainings) / len(val)
            choosing = sum(predicting(teacher, val) for teacher in plan.trainings)
            seconds[stage] = choosing + slowest * min(plan.images or pool, pool) * (1 if on_gpu else OPENVINO_SHARE)
        elif isinstance(plan, ScorePlan):
            crf = plan.postprocess * CRF_SECONDS_PER_PIXEL * sum(map(math.prod, val + test))
            each = (predicting(training, val + test) * (1 + plan.postprocess) + crf for training in plan.trainings)
            seconds[stage] = sum(each)
    seconds = {stage: work / ranks + STAGE_SECONDS for stage, work in seconds.items()}
    starts = sum(isinstance(plan, WeightsPlan) and not plan.random for plan in plans.values())
    kept_bytes += largest * (starts + BEST_COPIES) + cached_pixels * FEATURE_BYTES_PER_PIXEL
    return Estimate(seconds, features_seconds, kept_bytes)


def _pixels(plan: FinetunePlan, shapes: Shapes) -> int:
    return sum(math.prod(plan.scale.size_for(*shape)) for shape in shapes)


@cache
def _measure(architecture: Architecture, classes: int) -> Measured:
    device = default_device()
    network = build_network(architecture, classes).to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    images = torch.zeros(32 if device.type == "cuda" else 2, architecture.bands, TIMED_SIDE, TIMED_SIDE, device=device)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as most trainings will run
    with torch.no_grad(), autocast(device, autocast_dtype(device)):
        seconds = min(_timed(lambda: network.coarse(images).sum().item()) for _ in range(3))
    torch.set_num_threads(threads)
    return Measured(seconds / images[:, 0].numel(), sum(tensor.nbytes for tensor in network.state_dict().values()))


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
