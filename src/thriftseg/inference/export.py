"""`thriftseg export`: one ONNX file that needs nothing but the pixels."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

from thriftseg.data.catalog import Pixels
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE, ENCODER_FILE, WEIGHTS_FILE, ModelCard, Scale
from thriftseg.inference.onnx_graph import onnx_model
from thriftseg.inference.pixels import as_tensor, rescale
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.folding import fold_for_inference
from thriftseg.models.networks.base import Network
from thriftseg.models.storage import load_model
from thriftseg.runtime.console import byte_size, quiet_libraries, say
from thriftseg.runtime.files import replacing

CHECKED_SIZES = ((107, 150), (171, 129))
"""Before any scale factor. The first is landscape and the second portrait, so that each side is once the short one."""
LEVEL_TOLERANCE = 2
"""Between the two resizings, each of which rounds twice."""
TOLERANCE = 0.001
"""The share of probability that may lie on other classes, on average, given the same resized pixels."""


def export_onnx(model: Path, out: Path) -> None:
    """Nothing is written unless onnxruntime agrees with the model."""
    if out.is_dir() or out.resolve() in [(model / name).resolve() for name in (CARD_FILE, WEIGHTS_FILE, ENCODER_FILE)]:
        raise ThriftsegError(f"{out}: give the name of the file to write, such as model.onnx")
    card, network = load_model(model)
    with quiet_libraries():
        try:
            proto = _convert(card, fold_for_inference(network))
            session = _open(proto.SerializeToString())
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
    del proto.graph.output[-1]
    content = proto.SerializeToString()
    try:
        with replacing(out) as file:
            file.write(content)
    except OSError as error:
        raise ThriftsegError(f"{out}: {error.strerror}") from error
    say(f"Wrote {out} ({byte_size(len(content))}). In onnxruntime it matches the model to {difference:.1g}.")


def _convert(card: ModelCard, network: Network) -> onnx.ModelProto:
    proto = onnx_model(card, network)
    classes = {"classes": [label.name for label in card.classes], "colours": [label.colour for label in card.classes]}
    metadata = classes | {"value_ranges": card.value_ranges.model_dump(), "bands": card.bands.model_dump()}
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items()})
    return proto


def _open(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class _Trial(NamedTuple):
    image: Pixels
    resized: Pixels
    probabilities: Tensor


def _run(session: onnxruntime.InferenceSession, image: Pixels) -> _Trial:
    resized, probabilities = session.run(["resized", "probabilities"], {"image": image[None]})
    return _Trial(image, resized[0], torch.from_numpy(probabilities[0]))


def _largest_difference(model: Path, trials: list[_Trial]) -> float:
    """From the model as it was saved, run in fp32 by the code that `predict` uses.

    The resizing and the network are compared apart: on a picture that is no photo, a trained model can make much of
    one grey level.
    """
    card, network = load_model(model)
    unscaled = Segmenter(card.model_copy(update={"scale": Scale(factor=1)}), network, "cpu")
    unscaled.dtype = None
    differences = []
    for image, resized, probabilities in trials:
        size = Segmenter(card, network, "cpu").working_size(*image.shape[:2])
        ours = rescale(as_tensor(image, card.value_ranges, card.bands), size).permute(1, 2, 0).numpy()
        if ours.shape != resized.shape or np.abs(ours.astype(int) - resized).max() > LEVEL_TOLERANCE:
            raise ThriftsegError(f"{model}: onnxruntime resizes images otherwise than the model; nothing is written")
        expected = unscaled.probabilities(resized, size=(image.shape[0], image.shape[1]))
        differences.append((expected - probabilities).abs().sum(0).mean() / 2)
    return float(torch.stack(differences).max())


def _test_image(card: ModelCard, size: tuple[int, int]) -> Pixels:
    """Blobs of colour."""
    bands = card.architecture.bands
    height, width = (round(side / (card.scale.factor or 1)) for side in size)
    blobs = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (bands, 9, 9), dtype=np.uint8))
    return rescale(blobs, (height, width)).permute(1, 2, 0).contiguous().numpy()
