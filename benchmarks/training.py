"""The pre-training study's three kinds of training, against their peers. Each first checks that both sides agree."""

import math
import os
from functools import partial
from pathlib import Path

import segmentation_models_pytorch as smp
import torch
from PIL import Image
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import peers
from benchmarks.bench import (
    BATCH_DIVISOR,
    DEVICE,
    ON_GPU,
    SIMULATED,
    Bench,
    compared,
    in_turn,
    matrix_product_rate,
    mixed_precision,
    our_speed,
    task_of,
)
from thriftseg.formats.card import Architecture
from thriftseg.formats.labels import VOID
from thriftseg.losses.barlow import barlow_terms
from thriftseg.models.networks import build_network
from thriftseg.training.batches import collate
from thriftseg.training.task import Step

UNET = Architecture(network="unet", encoder="resnet34")
CLASSES = 21


def finetune(bench: Bench) -> dict[str, dict]:
    plan = bench.plan("finetune@none-0")
    task, batch = _task_and_batch(plan)
    images, masks = task.normalise(batch["image"]), batch["mask"].long()
    for peer_loss in (peers.toolbelt_jaccard, _smp_jaccard):
        _require_same(task(batch, Step())["loss"], peer_loss(task.network, images, masks))

    files, size = peers.Files(bench.photos(), peers.WithMask()), plan.recipe.batch_size
    speeds = in_turn(
        {"ours": partial(our_speed, plan)},
        {
            "plain": partial(_plain_speed, CLASSES, peers.toolbelt_jaccard, files, size),
            "smp": partial(_smp_speed, files, size),
        },
    )
    cost = _cost(plan, speeds["ours"], 18 * 500 * 1358)
    return {
        "finetune/plain": compared(speeds["ours"], speeds["plain"], **cost),
        "finetune/smp": compared(speeds["ours"], speeds["smp"], note="smp's decoder is heavier than ours"),
    }


def reconstruction(bench: Bench) -> dict[str, dict]:
    plans = {name: bench.plan(f"pretrain@{name}") for name in ("orig", "cc", "has")}
    task, batch = _task_and_batch(plans["cc"])
    inputs = map(task.normalise, (task.corrupt(batch["image"], batch["seed"])[0], batch["image"]))
    colours = task.normalise.mean.tolist(), task.normalise.std.tolist()
    _require_same(task(batch, Step())["loss"], peers.l1_and_ms_ssim(task.network, *inputs, *colours))

    files, size = peers.Files(bench.photos(), peers.WithCutouts()), plans["cc"].recipe.batch_size
    speeds = in_turn(
        {name: partial(our_speed, plan) for name, plan in plans.items()},
        {"plain": partial(_plain_speed, 3, peers.l1_and_ms_ssim, files, size)},
    )
    plain = speeds.pop("plain")
    spread = max(speeds.values()) / min(speeds.values()) - 1
    cost = _cost(plans["cc"], speeds["cc"], 3 * 1000 * 21243)
    return {"reconstruction/plain": compared(speeds["cc"], plain, **speeds, spread=spread, **cost)}


def barlow(bench: Bench) -> dict[str, dict]:
    from lightly.loss import BarlowTwinsLoss

    plan = bench.plan("pretrain@barlow")
    first, second = torch.randn(2, 256, 64, generator=torch.Generator().manual_seed(0))
    invariance, redundancy = barlow_terms(first, first + second)
    _require_same(invariance + plan.method.redundancy_weight * redundancy, BarlowTwinsLoss()(first, first + second))
    lightly = partial(_lightly_speed, bench.photos(), plan.recipe.batch_size)
    speeds = in_turn({"ours": partial(our_speed, plan)}, {"lightly": lightly})
    return {"barlow/lightly": compared(*speeds.values(), **_cost(plan, speeds["ours"], 1000 * 21243))}


def compiled(bench: Bench) -> dict[str, dict]:
    """What THRIFTSEG_COMPILE gains, once its graph is built. The simulated GPU has no compiler, and runs as it is."""
    plan = bench.plan("pretrain@cc")
    speeds = in_turn({"compiled": partial(_compiled_speed, plan), "eager": partial(our_speed, plan)}, {})
    return {"reconstruction/compiled": compared(*speeds.values())}


def _compiled_speed(plan) -> float:
    os.environ["THRIFTSEG_COMPILE"] = "1"
    with torch.compiler.set_stance("force_eager" if SIMULATED else "default"):
        return our_speed(plan)


def _plain_speed(outputs: int, loss_of, files: peers.Files, batch_size: int) -> float:
    return peers.speed(build_network(UNET, outputs), loss_of, files, batch_size)


def _smp_jaccard(model, images, masks):
    return smp.losses.JaccardLoss("multiclass", smooth=1e-3, ignore_index=VOID)(model(images).contiguous(), masks)


def _smp_speed(files: peers.Files, batch_size: int) -> float:
    model = smp.Unet("resnet34", encoder_weights=None, classes=CLASSES)
    return peers.speed(model, _smp_jaccard, files, batch_size, tuned=True)


def _lightly_speed(photos: list[Path], batch_size: int) -> float:
    """lightly's example: its transform, head and loss, SGD and fp32; here with our encoder and sizes."""
    import torchvision
    from lightly.loss import BarlowTwinsLoss
    from lightly.models.modules import BarlowTwinsProjectionHead
    from lightly.transforms.byol_transform import BYOLTransform

    backbone, criterion = list(torchvision.models.resnet34().children())[:-1], BarlowTwinsLoss()
    model = nn.Sequential(*backbone, nn.Flatten(), BarlowTwinsProjectionHead(512, 4096, 4096))
    files = peers.Files(photos, partial(_two_views, BYOLTransform()))
    optimiser = torch.optim.SGD(model.parameters(), lr=0.06)
    return peers.speed(model, lambda net, a, b: criterion(net(a), net(b)), files, batch_size, optimiser)


def _two_views(transform, file):
    return transform(Image.open(file).convert("RGB"))


def _task_and_batch(plan, size: int = 2):
    task = task_of(plan).eval()
    return task, collate([task.training_samples[number, number] for number in range(size)])


def _require_same(ours: torch.Tensor, peer: torch.Tensor) -> None:
    if not math.isclose(ours.item(), peer.item(), rel_tol=0.01):
        raise AssertionError(f"the two sides compute different losses: {ours.item()} and {peer.item()}")


def _cost(plan, images_per_second: float, images_in_study: int) -> dict[str, float]:
    """The share of the matrix-product rate, the memory at the published batch size, and the study's hours."""
    (flop, small), (more_flop, large) = (_one_step(plan, size) for size in (2, 4))
    published_batch = plan.recipe.batch_size * BATCH_DIVISOR
    figures = {
        "share_of_matmul_rate": (more_flop - flop) / 2 * images_per_second / matrix_product_rate(),
        "projected_peak_gb": (small + (large - small) / 2 * (published_batch - 2)) / 1e9,
        "study_hours": images_in_study / images_per_second / 3600,
    }
    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
        our_speed(plan)
        figures["peak_gb"] = torch.cuda.max_memory_allocated() / 1e9
    return figures


def _one_step(plan, size: int) -> tuple[int, int]:
    """FLOP, and the bytes of the weights, gradients, optimiser state, best checkpoint and what backward keeps."""
    task, batch = _task_and_batch(plan, size)
    task.to(DEVICE, memory_format=torch.channels_last).train()
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with FlopCounterMode(display=False) as counter:
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor), mixed_precision():
            loss = task({name: tensor.to(DEVICE) for name, tensor in batch.items()}, Step())["loss"]
        loss.backward()
    return counter.get_total_flops(), sum(kept.values()) + 5 * sum(weight.nbytes for weight in task.parameters())
