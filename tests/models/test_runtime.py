import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import thriftseg
from tests.models.cards import card_for, settled
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import ENCODER_FILE, WEIGHTS_FILE, Architecture
from thriftseg.formats.int8 import INT8_GRAPH
from thriftseg.formats.model_folder import copy_whole
from thriftseg.models import conversion, int8
from thriftseg.models.networks import build_network
from thriftseg.models.networks.patch_decoders import ByteDropout
from thriftseg.models.storage import save_weights
from thriftseg.runtime.files import file_hash

IMAGES = [np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8) for size in ((52, 92), (120, 44), (9, 9))]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def saved(folder, network="unet", encoder="resnet18", seed=0, decoder="blend", **options):
    torch.manual_seed(seed)
    architecture = Architecture(network=network, encoder=encoder, decoder=decoder)
    card = card_for(factor=1).model_copy(update={"architecture": architecture})
    save_weights(folder, card, settled(build_network(architecture, len(card.classes))).state_dict(), **options)
    return folder


def assert_near_exact(folder, model, tolerance=0.02):
    exact = thriftseg.load(folder, "cpu", exact=True)
    for image in IMAGES:
        assert (model.probabilities(image) - exact.probabilities(image)).abs().mean() < tolerance


@pytest.mark.parametrize(
    ("network", "encoder", "converted"),
    [
        ("unet", "resnet18", True),
        ("deeplab", "resnet18", True),
        ("foundation", "test_vit", True),
        ("unet", "test_convnext", False),
    ],
)
def test_a_model_runs_in_openvino_where_it_can_and_gives_what_torch_does(tmp_path, network, encoder, converted):
    model = thriftseg.load(saved(tmp_path / "model", network, encoder), "cpu")
    assert ("OpenVINO" in model.runtime) == converted
    assert_near_exact(tmp_path / "model", model)
    with ThreadPoolExecutor(3) as threads:
        for image, mask in zip(IMAGES * 2, threads.map(model.predict, IMAGES * 2), strict=True):
            assert (mask == model.predict(image)).mean() > 0.99


def test_the_early_blocks_features_come_through_openvino_too(tmp_path):
    folder = saved(tmp_path / "model", "foundation", "test_vit", decoder="texture")
    quick, exact = (thriftseg.load(folder, "cpu", exact=exact) for exact in (False, True))
    images = torch.randn(2, 3, 48, 80)
    assert "OpenVINO" in quick.runtime
    torch.testing.assert_close(quick.network.features(images), exact.network.features(images), atol=0.1, rtol=0)


def test_a_kept_graph_serves_only_its_own_weights_and_a_damaged_one_is_made_again(tmp_path, monkeypatch):
    first, second = (saved(tmp_path / str(seed), "foundation", "test_vit", seed) for seed in (0, 1))
    expected = thriftseg.load(first, "cpu").probabilities(IMAGES[0])
    with monkeypatch.context() as patch:
        patch.setattr(conversion, "_converted", None)
        assert thriftseg.load(first, "cpu").probabilities(IMAGES[0]).equal(expected)
    (weights,) = tmp_path.glob("cache/thriftseg/*/graph.bin")
    weights.write_bytes(b"")
    assert thriftseg.load(first, "cpu").probabilities(IMAGES[0]).equal(expected)
    assert_near_exact(second, thriftseg.load(second, "cpu"))
    assert len(list(tmp_path.glob("cache/thriftseg/*"))) == 2


def test_converting_and_quantising_never_load_the_telemetry(tmp_path):
    script = (
        "import sys, thriftseg; thriftseg.load(sys.argv[1], 'cpu'); import nncf, openvino;"
        "assert not [name for name, module in sys.modules.items() if module and name.startswith('openvino_telemetry')]"
    )
    subprocess.run([sys.executable, "-c", script, saved(tmp_path / "model", "foundation", "test_vit")], check=True)


@pytest.mark.skipif(not int8.is_supported(), reason="this CPU has no int8 instructions")
def test_an_int8_copy_is_used_only_beside_the_weights_that_it_was_made_from(tmp_path):
    model = thriftseg.load(folder := saved(tmp_path / "model", "foundation", "test_vit"), "cpu")
    with conversion.trunk_inputs(model.network) as inputs:
        list(model.predict_many(IMAGES))
    graph = int8.quantised(model.network.trunk().graph, inputs)
    int8.save_int8(graph, folder, file_hash(folder / WEIGHTS_FILE))
    assert thriftseg.load(folder, "cpu").runtime.startswith("int8")
    assert_near_exact(folder, thriftseg.load(folder, "cpu"), 0.05)
    (folder / INT8_GRAPH).write_text("<net")
    with pytest.raises(ThriftsegError, match=r"graph\.xml: is damaged"):
        thriftseg.load(folder, "cpu")
    assert "int8" not in thriftseg.load(saved(folder, "foundation", "test_vit", seed=1), "cpu").runtime


def test_a_model_with_its_encoder_apart_is_the_same_model(tmp_path):
    whole = saved(tmp_path / "whole", "foundation", "test_vit")
    apart = saved(tmp_path / "apart", "foundation", "test_vit", encoder_apart=True)
    assert b"encoder." in (apart / ENCODER_FILE).read_bytes() and b"encoder." not in (apart / WEIGHTS_FILE).read_bytes()
    ours, expected = (thriftseg.load(folder, exact=True).probabilities(IMAGES[0]) for folder in (apart, whole))
    assert ours.equal(expected)
    copy_whole(apart, tmp_path / "joined")
    assert file_hash(tmp_path / "joined" / WEIGHTS_FILE) == file_hash(whole / WEIGHTS_FILE)


def test_byte_dropout_drops_its_share_everywhere_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = ByteDropout(0.3)(torch.ones(50, 8, 21, 21))
    assert (dropped == 0).float().mean((0, 2, 3)).tolist() == pytest.approx([0.3] * 8, abs=0.015)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)
