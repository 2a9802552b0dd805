"""Files to files, against a script around segmentation-models-pytorch's U-Net, and against lightly-train."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F
from PIL import Image

from benchmarks import peers
from benchmarks.bench import DEVICE, ON_GPU, SIMULATED, Bench, compared, in_turn, mixed_precision, now
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import ModelCard
from thriftseg.formats.int8 import INT8_FOLDER
from thriftseg.formats.labels import palette
from thriftseg.inference.predict import predict_files
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.openvino_runtime import OpenVinoTrunk, library
from thriftseg.models.storage import load_model
from thriftseg.runtime.host import usable_cores

IMAGES = 20 if SIMULATED else 400 if ON_GPU else 200


def predict(bench: Bench) -> dict[str, dict]:
    """The model must be a ResNet34 U-Net. Ours includes loading it; the peer's is built beforehand.

    On a CPU both run in OpenVINO, at the same precision.
    """
    card, network = _without_int8(bench.model), load_model(bench.model)[1]
    files = bench.photos()[:IMAGES]
    ours = partial(predict_files, bench.model, files, overlay=False, flip=False, crf=False, table=None)
    speeds = in_turn({"ours": partial(_speed, ours, len(files))}, {"smp": partial(_smp_speed, card, files)})
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        ours(Path(first))
        _script(network, card, files[:20], Path(second))
        pairs = [
            [np.array(Image.open(Path(out, f"{file.stem}.png"))) for out in (first, second)] for file in files[:20]
        ]
    agreement = float(np.mean([np.mean(one == other) for one, other in pairs]))
    if agreement < 0.9:
        raise AssertionError(f"with our network, the peer's script agrees on only {agreement:.0%} of the pixels")
    return {"predict/smp": compared(*speeds.values(), agreement=agreement, note="smp's decoder is heavier than ours")}


def predict_dinov2(bench: Bench) -> dict[str, dict]:
    """On a CPU, with the same encoder, short side and precision. Ours includes loading the model."""
    if not (bench.dinov2 and bench.lightly_train):
        return {"predict_dinov2": {"note": "skipped: it needs --dinov2 and --lightly-train"}}
    card, files = _without_int8(bench.dinov2), bench.photos()[: IMAGES // 2]
    ours = partial(predict_files, bench.dinov2, files, overlay=False, flip=False, crf=False, table=None)
    peer = partial(_lightly_train_speed, bench.lightly_train, card, files)
    speeds = in_turn({"ours": partial(_speed, ours, len(files))}, {"lightly-train": peer})
    return {"predict_dinov2/lightly-train": compared(*speeds.values())}


def _lightly_train_speed(python: Path, card: ModelCard, files: list[Path]) -> float:
    allocator = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_MAX_": "0"}  # as `tune_allocator` sets it
    script = Path(__file__).with_name("lightly_train_peer.py")
    with tempfile.TemporaryDirectory() as out:
        command = [python, "-P", script, str(card.scale.short_side), str(len(card.classes)), out, *files]
        return float(subprocess.check_output(command, env=os.environ | allocator).split()[-1])


def _without_int8(model: Path) -> ModelCard:
    if (model / INT8_FOLDER).exists():
        raise ThriftsegError(f"{model} runs in int8, which the peer doesn't: give one from data/generated/runs")
    return Segmenter.load(model).card  # which converts it


def _speed(work, images: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = now()
        work(Path(folder))
        return images / (now() - started)


def _smp_speed(card: ModelCard, files: list[Path]) -> float:
    peer = smp.Unet("resnet34", encoder_weights=None, classes=len(card.classes))
    if not ON_GPU:
        example, shape = torch.zeros(1, 3, 64, 64), (1, 3, -1, -1)
        peer = OpenVinoTrunk(library().convert_model(peer.eval(), example_input=example, input=[shape]))
    return _speed(partial(_script, peer, card, files), len(files))


def _script(model, card: ModelCard, files: list[Path], out: Path) -> None:
    model.to(DEVICE, memory_format=torch.channels_last).eval()
    mean, std = (np.float32(values) * 255 for values in (card.normalisation.mean, card.normalisation.std))

    def prepare(file: Path):
        image = peers.read_rgb(file)
        height, width = (round(side / 32) * 32 for side in card.scale.size_for(*image.shape[:2]))
        small = (cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA) - mean) / std
        return torch.from_numpy(small).permute(2, 0, 1), image.shape[:2], file.stem

    workers = usable_cores() - 1
    for image, size, stem in torch.utils.data.DataLoader(peers.Files(files, prepare), None, num_workers=workers):
        with torch.no_grad() if SIMULATED else torch.inference_mode(), mixed_precision():
            logits = model(image[None].to(DEVICE, memory_format=torch.channels_last))
            labels = F.interpolate(logits, tuple(size), mode="bilinear").argmax(1)[0]
        mask = Image.fromarray(labels.byte().cpu().numpy())
        mask.putpalette(palette(card.classes))
        mask.save(out / f"{stem}.png")
