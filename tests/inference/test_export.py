from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from tests.inference.colour_model import BrightestChannel, colour_segmenter
from tests.models.cards import card_for, settled
from thriftseg.errors import ThriftsegError
from thriftseg.inference import export, onnx_graph
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.networks import build_network


@pytest.fixture(autouse=True)
def colour_model(monkeypatch):
    def load_model(folder):
        segmenter = colour_segmenter(factor=0.35)
        return segmenter.card, segmenter.network

    monkeypatch.setattr(export, "load_model", load_model)


def test_a_scale_factor_is_inside_and_nothing_of_this_machine(tmp_path, capfd):
    export.export_onnx(tmp_path, tmp_path / "model.onnx")
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()
    printed = capfd.readouterr()
    assert not printed.out and printed.err.startswith("Wrote") and printed.err.count("\n") == 1


def test_a_file_that_disagrees_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(
        onnx_graph, "Normaliser", lambda _: lambda images: images.permute(0, 3, 1, 2) / torch.tensor(255.0)
    )
    (tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(ThriftsegError, match="off by"):
        export.export_onnx(tmp_path, tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_text() == "earlier"


def test_the_model_is_not_overwritten(tmp_path):
    with pytest.raises(ThriftsegError, match="name of the file"):
        export.export_onnx(tmp_path, tmp_path / "weights.safetensors")


def test_a_file_that_resizes_otherwise_is_not_kept(tmp_path, monkeypatch):
    interpolate = onnx_graph.F.interpolate
    monkeypatch.setattr(onnx_graph, "F", SimpleNamespace(interpolate=lambda x, size, **_: interpolate(x, size)))
    with pytest.raises(ThriftsegError, match="resizes"):
        export.export_onnx(tmp_path, tmp_path / "model.onnx")


def test_a_model_that_makes_much_of_one_grey_level_is_exported(tmp_path, monkeypatch):
    monkeypatch.setattr(BrightestChannel, "coarse", lambda self, images: 30 * torch.sin(200 * images))
    export.export_onnx(tmp_path, tmp_path / "model.onnx")
    assert [out.name for out in onnx.load(tmp_path / "model.onnx").graph.output] == ["mask", "probabilities"]


@pytest.mark.parametrize(
    ("network", "encoder", "scale"),
    [("unet", "resnet10t", {"factor": 1}), ("foundation", "test_vit", {"short_side": 160})],
)
def test_the_graph_cuts_large_images_into_the_same_tiles_as_predict(network, encoder, scale):
    torch.manual_seed(0)
    card = card_for(network, encoder, **scale)
    network = settled(build_network(card.architecture, len(card.classes)))
    network.tile_side = 256
    session = onnxruntime.InferenceSession(onnx_graph.onnx_model(card, network).SerializeToString())
    segmenter = Segmenter(card.model_copy(update={"scale": card_for(factor=1).scale}), network, "cpu")
    segmenter.dtype = None
    for size in [(160, 200), (161, 390), (700, 170), (333, 1000), (256, 256), (257, 264)]:
        images = np.random.default_rng(0).integers(0, 256, (2, *size, 3), np.uint8)
        resized, probabilities = session.run(["resized", "probabilities"], {"image": images})
        assert resized.shape[1:3] == network.working_size(card.scale, *size)
        assert np.abs(segmenter.probabilities(resized[1], size=size).numpy() - probabilities[1]).max() < 1e-4
