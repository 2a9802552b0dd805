"""What every network must do."""

from typing import get_args

import numpy as np
import onnxruntime
import pytest
import torch
from torch.nn import functional as F

from tests.models.cards import card_for, settled
from thriftseg.formats.card import Architecture, Normalisation
from thriftseg.inference.export import export_onnx
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.folding import fold_for_inference
from thriftseg.models.networks import NETWORKS, build_network
from thriftseg.models.normaliser import Normaliser
from thriftseg.models.storage import load_model, save_weights

CASES = [
    ("unet", "resnet18"),
    ("deeplab", "resnet18"),
    ("deeplab", "vgg16_bn_sobel"),
    ("foundation", "vit_small_patch14_dinov2"),
    *(("foundation", "test_vit", decoder) for decoder in ("linear", "detail", "texture")),
]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def saved(request, tmp_path_factory):
    card = card_for(*request.param[:2], decoder=(*request.param, "blend")[2])
    torch.manual_seed(0)
    network = settled(build_network(card.architecture, len(card.classes)))
    if hasattr(network.decoder, "correction"):  # it starts at zero
        torch.nn.init.normal_(network.decoder.correction.weight, std=0.1)
    folder = tmp_path_factory.mktemp("model")
    save_weights(folder, card, network.state_dict())
    return card, network, folder


def test_every_network_of_the_table_is_a_case_and_can_be_saved():
    assert {network for network, *_ in CASES} == set(NETWORKS)
    assert set(NETWORKS) <= set(get_args(Architecture.model_fields["network"].annotation))


@pytest.mark.parametrize("size", [(1, 1), (7, 513), (45, 38), (32, 64)])
@torch.no_grad()
def test_logits_are_the_coarse_ones_at_the_size_of_the_input(saved, size):
    _, network, _ = saved
    images = torch.randn(2, 3, *size)
    logits = network(images)
    assert logits.shape == (2, 3, *size)
    torch.testing.assert_close(logits, F.interpolate(network.coarse(images), size, mode="bilinear"))


@torch.no_grad()
def test_saving_loading_and_freezing_keep_the_function(saved):
    card, network, folder = saved
    images = torch.randn(1, 3, 44, 52)
    loaded_card, loaded = load_model(folder)
    assert loaded_card == card
    assert torch.equal(loaded(images), network(images))
    torch.testing.assert_close(fold_for_inference(loaded)(images), network(images), atol=1e-3, rtol=1e-3)


def test_gradients_reach_every_parameter(saved):
    _, network = load_model(saved[2])
    network.train()(torch.randn(2, 3, 40, 48)).square().mean().backward()
    learning = {name: value for name, value in network.named_parameters() if value.requires_grad}
    assert [name for name, value in learning.items() if value.grad is None or not value.grad.any()] == []
    assert {name.split(".")[0] for name in learning} <= {"encoder", "decoder", "head"}


def test_onnx_takes_pixels_of_any_size(saved, tmp_path):
    card, network, folder = saved
    export_onnx(folder, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.get_modelmeta().custom_metadata_map["classes"] == '["soil", "crop", "weed"]'
    segmenter = Segmenter(card, network, "cpu")
    segmenter.dtype = None
    for size in [(3, 5), (64, 64), (90, 61)]:
        images = np.random.default_rng(0).integers(0, 256, (3, *size, 3), dtype=np.uint8)
        masks, probabilities = session.run(None, {"image": images})
        assert np.abs(probabilities[2] - segmenter.probabilities(images[2]).numpy()).mean() < 0.002
        assert (masks[2] == segmenter.predict(images[2])).mean() >= 0.99


@pytest.mark.parametrize("bands", [1, 4])
@pytest.mark.parametrize(
    ("network", "encoder"), [("unet", "test_resnet"), ("deeplab", "vgg16_bn_sobel"), ("foundation", "test_vit")]
)
def test_the_number_of_bands_is_the_cards(network, encoder, bands):
    built = build_network(Architecture(network=network, encoder=encoder, bands=bands), 2)
    normalise = Normaliser(Normalisation(mean=[0.5] * bands, std=[0.2] * bands))
    assert built(normalise(torch.zeros(2, 40, 48, bands, dtype=torch.uint8))).shape == (2, 2, 40, 48)
