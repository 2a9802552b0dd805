"""What release 0.1.0 (commit 99f65d1) wrote must open, whole, in every later one. Never change its files.

They come from a study of generated images. The weights repeat a short pattern, so that they compress.
"""

import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.data.drawn_data import surveyed
from thriftseg.data.splitting.splits import assign_splits
from thriftseg.formats.card import Architecture, PretrainedCard
from thriftseg.formats.labels import LabelClass
from thriftseg.formats.scores import Score
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.networks import build_network
from thriftseg.models.storage import load_model, read_tensors
from thriftseg.models.transfer import transfer
from thriftseg.report.results import StudyResults, write_results
from thriftseg.report.study import RunFolders
from thriftseg.settings.data import DataSettings

RELEASED = Path(__file__).parent / "0.1.0"


def unpacked(name, into):
    folder = shutil.copytree(RELEASED / name, into / name)
    (folder / "weights.safetensors").write_bytes(lzma.decompress((folder / "weights.safetensors.xz").read_bytes()))
    return folder


def assert_holds(now, stored, where=""):
    """Every stored value is still there. New keys are welcome."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            if key != "format":
                assert_holds(now[key], value, f"{where}.{key}")
    else:
        assert now == (pytest.approx(stored) if "interval" in where or isinstance(stored, float) else stored), where


@pytest.mark.parametrize("network", ["unet", "deeplab", "foundation"])
def test_a_model_predicts_as_it_did(network, tmp_path):
    folder = unpacked(f"models/{network}", tmp_path)
    model = Segmenter(*load_model(folder), "cpu")
    model.dtype = None
    assert_holds(model.card.model_dump(mode="json"), json.loads((folder / "model.json").read_bytes()))
    images = Image.open(RELEASED / "study/photos/images/00.png"), Image.open(RELEASED / "16-bit.png")
    found = torch.stack([model.probabilities(image) for image in images])[..., ::3, ::3]
    np.testing.assert_allclose(found, np.load(folder / "probabilities.npy"), atol=2e-3)


def test_a_starting_point_moves_every_tensor(tmp_path):
    folder = unpacked("pretrained", tmp_path)
    card = PretrainedCard.read(folder / "model.json")
    assert_holds(card.model_dump(mode="json"), json.loads((folder / "model.json").read_bytes()))
    network = build_network(Architecture(network="unet", encoder=card.encoder), 5)
    stored = read_tensors(folder / "weights.safetensors")
    assert set(transfer(folder, network)) == set(stored)
    assert all(torch.equal(network.state_dict()[name], tensor) for name, tensor in stored.items())


@pytest.mark.parametrize("protocol", ["2007", "2012", None])
def test_every_image_keeps_its_split_and_every_hand_edit_holds(protocol, tmp_path):
    kept = Path(shutil.copy(RELEASED / "study/splits.csv", tmp_path))
    stored = dict(line.split(",")[:2] for line in kept.read_text("utf-8-sig").splitlines()[1:])
    assert (stored["images/00.png"], stored.pop("images/01.png")) == ("test", "none")  # both were drawn for train
    for _ in range(2):
        settings = DataSettings(source="./photos", voc_protocol=protocol)
        splits = assign_splits(surveyed(RELEASED / "study/photos"), settings, kept)
        parts = [*splits.labelled.items(), *splits.pool.items()]
        assert {item.sample.name: split for split, items in parts for item in items} == stored


def test_scores_open_and_give_the_figures_of_their_summary(tmp_path):
    runs = [shutil.copytree(RELEASED / "runs" / name, tmp_path / name) for name in ("unet-50-0", "unet-100-0")]
    for run in runs:
        file = run / "scores/plain.json"
        assert_holds(Score.read(file).model_dump(mode="json"), json.loads(file.read_bytes()))
        shutil.copytree(RELEASED / "models/unet", run / "model")
    stored = json.loads((RELEASED / "summary.json").read_bytes())
    classes = [LabelClass(name=name, colour=(0, 0, 0)) for name in stored["classes"]]
    both = [RunFolders(run, run) for run in runs]
    study = StudyResults(stored["title"], both, {}, "unet", stored["deselected"], stored["notes"], classes, {}, None)
    (tmp_path / "results").mkdir()
    write_results(study, tmp_path / "results")
    # The choice is made anew: this summary's winner had half of the labels.
    figures = {key: value for key, value in stored.items() if key not in ("verdict", "best", "runner_up")}
    assert_holds(json.loads((tmp_path / "results/summary.json").read_bytes()), figures)
