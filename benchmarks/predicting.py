"""Files to files, against a script around segmentation-models-pytorch's U-Net."""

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
    if (bench.model / INT8_FOLDER).exists():
        raise ThriftsegError(f"{bench.model} runs in int8, which the peer doesn't: give one from data/generated/runs")
    Segmenter.load(bench.model)  # which converts it
    card, network = load_model(bench.model)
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
