"""`thriftseg export`: one ONNX file that needs nothing but the pixels."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thriftseg.console import byte_size, say
from thriftseg.data.catalog import Pixels
from thriftseg.errors import ThriftsegError
from thriftseg.files import replacing
from thriftseg.inference.pixels import rescale
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.card import CARD_FILE, WEIGHTS_FILE, ModelCard
from thriftseg.models.freezing import freeze
from thriftseg.models.network import Network, nearest_multiple, resize
from thriftseg.models.normaliser import Normaliser
from thriftseg.models.storage import load_model

OPSET = 18
"""The first whose Resize antialiases."""
TRACED_SIZE = (192, 256)
CHECKED_SIZES = ((107, 150), (171, 129))
"""Before any scale factor. The first is landscape and the second portrait, so that each side is once the short one."""
TOLERANCE = 0.01
"""The share of probability that may lie on other classes, on average: the model resizes in 8 bits, ONNX in floats."""


class PixelsToClasses(nn.Module):
    def __init__(self, card: ModelCard, network: Network) -> None:
        super().__init__()
        self.card, self.network, self.normalise = card, network, Normaliser(card.normalisation)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        height, width = image.shape[1:3]
        size = [nearest_multiple(side, self.network.size_multiple) for side in self._scaled(height, width)]
        scaled = F.interpolate(image.permute(0, 3, 1, 2).float(), size, mode="bilinear", antialias=True)
        logits = resize(self.network.coarse(self.normalise(scaled.permute(0, 2, 3, 1))), height, width)
        return logits.argmax(1).to(torch.uint8), logits.softmax(1)

    def _scaled(self, *sides: int) -> list[int]:
        """`Scale.size_for` in whole numbers, which a graph can compute from its input's shape."""
        scale = self.card.scale
        if scale.factor:
            over, under = Fraction(scale.factor).limit_denominator(10_000).as_integer_ratio()
        else:
            over, under = scale.short_side or 1, cast(int, torch.sym_min(*sides))
        return [(2 * side * over + under) // (2 * under) for side in sides]


def export_onnx(model: Path, out: Path) -> None:
    """Nothing is written unless onnxruntime agrees with the model."""
    if out.is_dir() or out.resolve() in [(model / name).resolve() for name in (CARD_FILE, WEIGHTS_FILE)]:
        raise ThriftsegError(f"{out}: give the name of the file to write, such as model.onnx")
    card, network = load_model(model)
    with _quiet():
        try:
            content = _convert(card, freeze(network))
            session = _open(content)
            results = [_run(session, _test_image(card, size)) for size in CHECKED_SIZES]
        except Exception as error:  # the exporter's and onnxruntime's errors share no base class
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ThriftsegError(
                f"{model}: its encoder, {card.architecture.encoder}, cannot be written as ONNX with a free image "
                f"size ({cause})"
            ) from error
    difference = _largest_difference(model, results)
    if not difference <= TOLERANCE:
        raise ThriftsegError(
            f"{model}: in onnxruntime its probabilities are off by {difference:.3g}; nothing is written"
        )
    try:
        with replacing(out) as file:
            file.write(content)
    except OSError as error:
        raise ThriftsegError(f"{out}: {error.strerror}") from error
    say(f"Wrote {out} ({byte_size(len(content))}). In onnxruntime it matches the model to {difference:.1g}.")


def _convert(card: ModelCard, network: Network) -> bytes:
    example = torch.from_numpy(_test_image(card, TRACED_SIZE)).repeat(2, 1, 1, 1)
    program = torch.onnx.export(
        PixelsToClasses(card, network).eval(),
        (example,),
        input_names=["image"],
        output_names=["mask", "probabilities"],
        dynamic_shapes=({0: "batch", 1: "height", 2: "width"},),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this installation
    classes = {"classes": [label.name for label in card.classes], "colours": [label.colour for label in card.classes]}
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in classes.items()})
    return proto.SerializeToString()


def _open(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _run(session: onnxruntime.InferenceSession, image: Pixels) -> tuple[Pixels, Tensor]:
    return image, torch.from_numpy(session.run(["probabilities"], {"image": image[None]})[0][0])


def _largest_difference(model: Path, results: list[tuple[Pixels, Tensor]]) -> float:
    """From the model as it was saved, run in fp32 and without tiles, by the code that `predict` uses."""
    card, network = load_model(model)
    network.tile_side = sys.maxsize
    segmenter = Segmenter(card, network, "cpu")
    segmenter.dtype = None
    differences = [(segmenter.probabilities(image) - theirs).abs().sum(0).mean() / 2 for image, theirs in results]
    return float(torch.stack(differences).max())


def _test_image(card: ModelCard, size: tuple[int, int]) -> Pixels:
    """Blobs of colour."""
    height, width = (round(side / (card.scale.factor or 1)) for side in size)
    blobs = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (3, 9, 9), dtype=np.uint8))
    return rescale(blobs, (height, width)).permute(1, 2, 0).contiguous().numpy()


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
