from types import SimpleNamespace

import onnx
import pytest
import torch

from tests.inference.colour_model import BrightestChannel, colour_segmenter
from thriftseg.errors import ThriftsegError
from thriftseg.inference import export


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
    monkeypatch.setattr(export, "Normaliser", lambda _: lambda images: images.permute(0, 3, 1, 2) / torch.tensor(255.0))
    (tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(ThriftsegError, match="off by"):
        export.export_onnx(tmp_path, tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_text() == "earlier"


def test_the_model_is_not_overwritten(tmp_path):
    with pytest.raises(ThriftsegError, match="name of the file"):
        export.export_onnx(tmp_path, tmp_path / "weights.safetensors")


def test_a_file_that_resizes_otherwise_is_not_kept(tmp_path, monkeypatch):
    interpolate = export.F.interpolate
    monkeypatch.setattr(export, "F", SimpleNamespace(interpolate=lambda x, size, **_: interpolate(x, size)))
    with pytest.raises(ThriftsegError, match="resizes"):
        export.export_onnx(tmp_path, tmp_path / "model.onnx")


def test_a_model_that_makes_much_of_one_grey_level_is_exported(tmp_path, monkeypatch):
    monkeypatch.setattr(BrightestChannel, "coarse", lambda self, images: 30 * torch.sin(200 * images))
    export.export_onnx(tmp_path, tmp_path / "model.onnx")
    assert [out.name for out in onnx.load(tmp_path / "model.onnx").graph.output] == ["mask", "probabilities"]
