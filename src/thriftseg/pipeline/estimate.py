"""How long a study will take, from timing each of its networks here for a moment."""

import math
import timeit
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from thriftseg.formats.card import Architecture, Scale
from thriftseg.losses.segmentation import segmentation_losses
from thriftseg.methods.frozen.settings import ZOOMS, Frozen, pool_zoom
from thriftseg.models.networks import build_network
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.published import encoder_of
from thriftseg.models.storage import SkipRandomInit
from thriftseg.runtime.hardware import autocast, autocast_dtype, default_device, synchronise
from thriftseg.studies.plans import FinetunePlan, PretrainPlan, ScorePlan, StagePlan, TeachPlan

Shapes = list[tuple[int, int]]
"""Each image's height and width."""

STUDY_SECONDS, STAGE_SECONDS, TRAINING_SECONDS = 60, 1.5, 2
"""Imports, the short stages and the report; DVC's own time; and building and saving a network."""
SECONDS_PER_WEIGHT_BYTE = 5e-8
"""Each arm's weights are copied, hashed, loaded and compiled several times."""
LEAST_STEP_SECONDS = 0.01
"""Python and the loader take about this long, however quick the device."""
BUSY_SHARE = 0.9
"""Of the time, since the last training leaves other cores idle."""
OPENVINO_SHARES = {torch.bfloat16: 0.6, None: 0.95}
"""Of torch's time for a transformer, by the precision that the CPU has."""
LABEL_SECONDS_PER_PIXEL = 6e-8
"""From logits to a scored mask."""
BEST_COPIES = 3
TIMED_SIDE = 224
BACKWARD_SHARE = 2.2
"""Of the forward pass's time."""
CRF_SECONDS_PER_PIXEL, CRF_LOSS_SECONDS_PER_PIXEL = 1e-6, 9e-8


class Measured(NamedTuple):
    seconds_per_pixel: float
    """Of a forward pass."""
    weight_bytes: int
    head_seconds_per_pixel: float = 0
    """Of a training step on cached features."""
    feature_bytes_per_pixel: float = 0
    attention_pixels: float = math.inf
    """The size of an image for which a transformer's attention takes as long as all the rest."""

    def seconds(self, pixels: int) -> float:
        seen_at_once = min(pixels, Foundation.tile_side**2)
        growth = (1 + seen_at_once / self.attention_pixels) / (1 + TIMED_SIDE**2 / self.attention_pixels)
        return self.seconds_per_pixel * pixels * growth


class DataSize(NamedTuple):
    train: Shapes
    val: Shapes
    test: Shapes
    pool: Shapes
    """As they are packed, before any arm's scale."""
    pool_train: int
    """How many of those pre-training learns from."""
    classes: int
    folds: int


class Estimate(NamedTuple):
    seconds: dict[str, float]
    """Of each stage that runs a network."""
    features_seconds: float
    """Spent by whichever stages with a frozen encoder run first."""
    own_features_seconds: dict[str, float]
    """What each of those would spend on them by itself."""
    kept_bytes: int
    """Of cached features, and of the weights that DVC and MLflow each keep."""
    longest_seconds: float
    """Of the longest training and its features, on its share of the cores. The others may be idle meanwhile."""

    @property
    def total_seconds(self) -> float:
        shared_out = sum(self.seconds.values()) + self.features_seconds
        return (STUDY_SECONDS + max(shared_out, self.longest_seconds)) / BUSY_SHARE


def estimate(plans: dict[str, StagePlan], data: DataSize, cores: int) -> Estimate:
    """`cores` are those of the whole study, if it runs on a CPU."""
    on_gpu = default_device().type == "cuda"
    ranks = torch.cuda.device_count() if on_gpu else cores
    runtime_share = 1 if on_gpu else OPENVINO_SHARES[autocast_dtype(default_device())]
    scored, fits, pool = data.val + data.test * (not data.folds), data.folds + 1, len(data.pool or data.train)
    seconds, kept_bytes, weights = {}, 0, dict[str, int]()
    cached: dict[object, tuple[Measured, list[int]]] = {}
    own_features, feature_keys = {}, {}

    def predicting(plan: FinetunePlan, shapes: Shapes, *, from_cache: bool = True) -> float:
        measured, sizes = _measure(plan.architecture, data.classes), _pixels(plan.scale, shapes)
        if from_cache and plan.method.cached_views:
            network = measured.head_seconds_per_pixel * sum(sizes) / (1 + BACKWARD_SHARE)
        else:
            network = sum(map(measured.seconds, sizes))
        return network + (not on_gpu) * LABEL_SECONDS_PER_PIXEL * sum(map(math.prod, shapes))

    for stage, plan in plans.items():
        if isinstance(plan, PretrainPlan | FinetunePlan):
            measured, recipe = _measure(plan.architecture, data.classes), plan.recipe
            frozen = isinstance(plan, FinetunePlan) and plan.method.cached_views
            steps = recipe.total_steps((isinstance(plan, PretrainPlan) and data.pool_train) or len(data.train))
            whole = (1 + BACKWARD_SHARE) * measured.seconds_per_pixel
            per_pixel = plan.method.work * (measured.head_seconds_per_pixel / Frozen.work if frozen else whole)
            if isinstance(plan, FinetunePlan) and (crf_loss := plan.labels.crf_loss) and not on_gpu:
                per_pixel += CRF_LOSS_SECONDS_PER_PIXEL * (1 - crf_loss.start)
            step = max(recipe.batch_size * recipe.size**2 * per_pixel, LEAST_STEP_SECONDS)
            times = plan.repeats if isinstance(plan, PretrainPlan) else fits
            seconds[stage] = times * (TRAINING_SECONDS + steps * step)
            seconds[stage] += SECONDS_PER_WEIGHT_BYTE * measured.weight_bytes * bool(frozen)
            weights[plan.architecture.encoder] = measured.weight_bytes
            kept_bytes += (1 + times) * measured.weight_bytes * (not frozen)
        if isinstance(plan, PretrainPlan) and (taught_by := plan.method.taught_by):
            teacher = _measure(Architecture(network="foundation", encoder=encoder_of(taught_by[0])), data.classes)
            taught = data.pool[: data.pool_train] or data.train
            cached[taught_by] = teacher, _pixels(Scale(short_side=taught_by[1]), taught)
        if isinstance(plan, FinetunePlan):
            seconds[stage] += predicting(plan, data.val) * plan.recipe.validations * (not data.folds)
            key = feature_keys[stage] = plan.architecture.encoder, measured.feature_bytes_per_pixel, plan.scale
            parts = _cached_sizes(plan, data, scored)
            cached |= {(key, part): (measured, sizes) for part, sizes in parts.items()}
            own_features[stage] = sum(map(measured.seconds, chain(*parts.values()))) * runtime_share / ranks
        elif isinstance(plan, TeachPlan):
            slowest = max(predicting(teacher, data.val, from_cache=False) for teacher in plan.trainings) / len(data.val)
            choosing = sum(predicting(teacher, data.val) for teacher in plan.trainings)
            seconds[stage] = choosing + fits * slowest * min(plan.images or pool, pool) * runtime_share
        elif isinstance(plan, ScorePlan):
            crf = plan.postprocess * CRF_SECONDS_PER_PIXEL * sum(map(math.prod, scored))
            seconds[stage] = sum(
                predicting(training, scored) * (1 + plan.postprocess) + crf for training in plan.trainings
            )
    kept_bytes += sum(weights.values()) + BEST_COPIES * max(weights.values(), default=0)
    kept_bytes += round(sum(measured.feature_bytes_per_pixel * sum(sizes) for measured, sizes in cached.values()))
    features_seconds = sum(sum(map(measured.seconds, sizes)) for measured, sizes in cached.values())
    longest = 0 if on_gpu else _longest(seconds, own_features, feature_keys, cores)
    seconds = {stage: work / ranks + STAGE_SECONDS for stage, work in seconds.items()}
    return Estimate(seconds, features_seconds * runtime_share / ranks, own_features, kept_bytes, longest)


def _longest(work: dict[str, float], features: dict[str, float], keys: Mapping[str, object], cores: int) -> float:
    """`work` is on one core, and `features` on all. Only trainings with the same key help with each other's."""
    sharing = Counter(keys.values())

    def seconds(stage: str) -> float:
        threads = max(round(cores * work[stage] / sum(work.values())), 1)
        helpers = sharing[keys[stage]] - 1 if stage in keys else 0
        return work[stage] / threads + features.get(stage, 0) * cores / min(threads + helpers, cores)

    return max(map(seconds, work))


def _cached_sizes(plan: FinetunePlan, data: DataSize, scored: Shapes) -> dict[object, list[int]]:
    """The pixels of each image whose features it caches, in parts that other arms may share."""
    if not plan.method.cached_views:
        return {}
    # With folds, the scored images are the first view, unless packing has resized them.
    is_first_view = data.folds and plan.scale.factor in (None, plan.magnify)
    parts: dict[object, list[int]] = {} if is_first_view else {"scored": _pixels(plan.scale, scored)}
    for view in range(plan.method.cached_views):
        parts[view] = _pixels(plan.scale, data.train, ZOOMS[view % len(ZOOMS)])
    if images := plan.method.cached_pool:
        parts["pool", images] = _pixels(plan.stored_scale, data.pool[:images], pool_zoom(plan.scale))
    return parts


def _pixels(scale: Scale, shapes: Shapes, zoom: float = 1) -> list[int]:
    return [round(math.prod(scale.size_for(*shape)) * zoom**2) for shape in shapes]


@cache
def _measure(architecture: Architecture, classes: int) -> Measured:
    device, threads = default_device(), torch.get_num_threads()
    with SkipRandomInit():
        network = build_network(architecture, classes)
    for weight in network.parameters():  # any ordinary numbers will do, and drawing a large encoder's takes seconds
        weight.data.fill_(0.01)
    network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    images = torch.zeros(32 if device.type == "cuda" else 2, architecture.bands, TIMED_SIDE, TIMED_SIDE, device=device)
    images, pixels = images.contiguous(memory_format=torch.channels_last), images[:, 0].numel()
    torch.set_num_threads(1)  # as most trainings will run
    with torch.no_grad(), autocast(device, autocast_dtype(device)):
        seconds = _least_seconds(lambda: network.coarse(images).sum().item())
    measured = Measured(seconds / pixels, sum(tensor.nbytes for tensor in network.state_dict().values()))
    if isinstance(network, Foundation):
        measured = _with_head(measured, network, images.repeat(2, 1, 1, 1))
    torch.set_num_threads(threads)
    return measured


def _with_head(measured: Measured, network: Foundation, images: Tensor) -> Measured:
    patch, decoder, device = network.size_multiple, network.decoder, images.device
    patches = TIMED_SIDE // patch
    features = torch.ones(len(images), patches, patches, decoder.norm.num_features, dtype=torch.half, device=device)
    labels = torch.zeros(len(images), *[patches * decoder.cells] * 2, dtype=torch.uint8, device=device)

    def step() -> None:
        with autocast(device, autocast_dtype(device)):
            levels = network.levels(features.permute(0, 3, 1, 2), images)
        torch.stack([loss for logits in levels for loss in segmentation_losses(logits, labels)]).sum().backward()
        synchronise(device)

    network.train().decoder.norm.eval()
    return measured._replace(
        head_seconds_per_pixel=_least_seconds(step) / images[:, 0].numel(),
        feature_bytes_per_pixel=features[0, 0, 0].nbytes / patch**2,
        attention_pixels=6 * network.encoder.channels * patch**2,
    )


def _least_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))
