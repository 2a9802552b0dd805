"""The GPU tests, which need no pytest: each raises, or returns what it saw, on a real GPU or a simulated one."""

import gc
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import safetensors.torch
import timm
import torch
from PIL import Image

import thriftseg
from benchmarks.bench import DEVICE, task_of
from benchmarks.gpu import simulated
from thriftseg.inference.logits import OVERLAP
from thriftseg.inference.predict import predict_files
from thriftseg.pipeline import memory
from thriftseg.pipeline.in_process import run_study
from thriftseg.pipeline.smoke import tiny_params
from thriftseg.runtime import workspace
from thriftseg.runtime.hardware import autocast_dtype
from thriftseg.settings.parsing import assigned, overlay
from thriftseg.studies.params import settings_from
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import Ranks
from thriftseg.training.task import recompute_activations

SMALL_ENCODERS = {
    "pretraining": [
        *("encoder=test_resnet", "skip=[imagenet]", "weights.files.teacher=test_vit.safetensors"),
        *("pretrain.distill.enabled=true", "pretrain.distill.start=random"),
    ],
    "scribbles": ["weights.files.resnet18=resnet18.safetensors", "finetune.epochs=4"],
    "few-labels": [
        *("finetune.unet.encoder=resnet18", "weights.files.unet=resnet18.safetensors", "data.weak_labels=clicks"),
        *("finetune.dinov2.encoder=test_vit", "weights.files.dinov2=test_vit.safetensors", "student.confidence=0.1"),
        *("arms.self-training.method=self_training", "arms.linear.decoder=linear"),
    ],
}
CRF_SYNCS = 7
"""The lattice's size depends on the images, and the loss checks its input."""


def tiny_study(study: str, *assignments: str):
    for encoder in ("resnet18", "test_vit"):
        safetensors.torch.save_file(timm.create_model(encoder).state_dict(), f"{encoder}.safetensors")
    return settings_from(overlay(tiny_params(study), assigned([*SMALL_ENCODERS[study], *assignments])))


@contextmanager
def counted_syncs() -> Iterator[Counter]:
    """By the file that waits for the GPU."""
    found = Counter()
    if simulated.is_simulated():
        simulated.syncs.clear()
        yield found
        found += simulated.syncs
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode("default")
    found.update(each.filename.rpartition("/thriftseg/")[2] for each in caught if "synchroniz" in str(each.message))


def every_task() -> dict:
    """Every method, then teaching and scoring, with no mixed device and no new host sync in a step."""
    seen, step = defaultdict(Counter), Trainer.step

    def counted_step(trainer, batch):
        with counted_syncs() as syncs:
            step(trainer, batch)
        if trainer.position.step > 1:  # the first fills caches
            seen[trainer.task.method.name, trainer.schedule.optimiser] |= syncs

    with patch.object(Trainer, "step", counted_step):
        for study in SMALL_ENCODERS:
            run_study(tiny_study(study), until="score")
    for (method, optimiser), syncs in seen.items():
        of_crf = sum(count for file, count in syncs.items() if file.startswith("crf/"))
        # The fp16 scaler asks whether to skip the step, unless the optimiser is fused.
        allowed = int(optimiser == "lars" and autocast_dtype(DEVICE) == torch.float16)
        if syncs.total() - of_crf > allowed or (simulated.is_simulated() and of_crf > CRF_SYNCS):
            raise AssertionError(f"a step of {method} waits for the GPU in {dict(syncs)}")
    return {"syncs in a step": {method: dict(syncs) for (method, _), syncs in seen.items()}}


def predicting() -> dict:
    """After `every_task`: its models give the CPU's probabilities, also mirrored and in tiles, and `predict` runs."""
    blobs = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8))
    files = [workspace.resolve(f"{width}.png") for width in (80, 140)]  # two sizes, so that threads are used
    for file in files:
        blobs.resize((int(file.stem), 60)).save(file)
    image = np.array(blobs.resize((1600, 100)))
    differences = {}
    for run in ("cc-0", "resnet18-pce-0", "dinov2-100-0"):
        folder = workspace.RUNS / run / "model"
        on_gpu, on_cpu = thriftseg.load(folder), thriftseg.load(folder, "cpu")
        if max(on_gpu.working_size(*image.shape[:2])) < 2 * OVERLAP:
            raise AssertionError(f"{run} would not cut the image into tiles")
        for tile_side in (4096, 32):
            on_gpu.network.tile_side = on_cpu.network.tile_side = tile_side
            ours, expected = (model.probabilities(image, flip=True) for model in (on_gpu, on_cpu))
            differences[f"{run}, tiles of {tile_side}"] = difference = float((ours.cpu() - expected).abs().mean())
            if ours.device.type != "cuda" or not difference < 0.02:
                raise AssertionError(f"{run} on {ours.device} is {difference} from the CPU's probabilities")
        if predict_files(folder, files, workspace.resolve("masks"), overlay=True, flip=True, crf=True, table=None):
            raise AssertionError(f"predict failed with {run}")
    return {"mean differences from the CPU": differences}


def memory_estimates() -> dict:
    """No step needs more than was planned for it, without what is set aside for CUDA itself."""
    cases = {
        "pretrain@barlow": ("pretraining", "pretrain.barlow"),
        "pretrain@cc": ("pretraining", "pretrain.reconstruction"),
        "finetune@resnet18-pce_crf-0": ("scribbles", "finetune"),
        "unet@100-0": ("few-labels", "finetune.unet"),
        "consistency@100-0": ("few-labels", "finetune.consistency"),
    }
    size, batch_size, shares = (128, 8, {}) if simulated.is_simulated() else (256, 64, {})
    for stage, (name, section) in cases.items():
        study = tiny_study(name, f"{section}.size={size}", f"{section}.batch_size={batch_size}")
        plans = study.stages()
        run_study(study, until=[each for each in plans if plans[each].kind == "weights"][-1])
        for recompute in (False, True):
            with simulated.in_bf16():
                peak, classes = _peak(plans[stage], recompute)
            planned = memory.bytes_needed(plans[stage], batch_size, classes, half=True, recompute=recompute)
            planned -= memory.RESERVED_BYTES * simulated.is_simulated()
            shares[stage + ", recomputing" * recompute] = round(peak / planned, 2)
    if max(shares.values()) > 1:
        raise AssertionError(f"a step needs more memory than was planned: {shares}")
    return {"used over planned": shares}


def _peak(plan, recompute: bool) -> tuple[int, int]:
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before, task = torch.cuda.max_memory_allocated(), task_of(plan)
    if recompute:
        recompute_activations(task)
    trainer = Trainer(task, plan.recipe, 0, Ranks(DEVICE))
    for batch in trainer.batches():
        trainer.step(batch)
    return torch.cuda.max_memory_allocated() - before, len(task.card.classes) if hasattr(task, "card") else 0
