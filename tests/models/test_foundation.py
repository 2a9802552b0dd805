import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from thriftseg.errors import ThriftsegError
from thriftseg.models.encoders import build_encoder
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.networks.guided_upsampling import CELLS, GuidedUpsampler

SMALL = "vit_small_patch14_dinov2"
quick = settings(max_examples=12, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = Foundation(SMALL, 3, 3)
    network.encoder.body.blocks = network.encoder.body.blocks[:1]
    torch.nn.init.normal_(network.decoder.upsampler.layout.weight, std=0.1)
    return network.eval()


@quick
@given(height=st.integers(1, 90), width=st.integers(1, 90))
def test_any_size_gives_logits_of_that_size(network, height, width):
    logits = network(torch.randn(2, 3, height, width))
    assert logits.shape == (2, 3, height, width)
    assert logits.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_cached_features_decode_to_the_same_logits(network, dtype):
    images = torch.randn(1, 3, 45, 70)
    features = network.features(images)
    assert features.shape == (1, 384, 3, 5)
    torch.testing.assert_close(network.decode(features.to(dtype), images), network.coarse(images), atol=0.02, rtol=0)


def test_a_window_decodes_like_the_whole_away_from_its_border(network):
    features, images = torch.randn(1, 384, 9, 10), torch.randn(1, 3, 9 * 14, 10 * 14)
    whole = network.decode(features, images)
    window = network.decode(features[..., 1:8, 3:], images[..., 14 : 8 * 14, 3 * 14 :])
    inner = window[..., 2 * CELLS : 5 * CELLS, 2 * CELLS :]
    torch.testing.assert_close(inner, whole[..., 3 * CELLS : 6 * CELLS, 5 * CELLS :], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", [SMALL, "vit_small_patch14_reg4_dinov2"])
def test_the_encoder_takes_pretrained_tensors_and_gives_timms_features(name):
    encoder = Foundation(name, 3, 2).encoder.eval()
    encoder.load_state_dict(build_encoder(name).state_dict())
    images = torch.randn(1, 3, 28, 42)
    (expected,) = encoder.body.forward_intermediates(images, 1, norm=True, intermediates_only=True)
    torch.testing.assert_close(encoder(images), expected)


@pytest.mark.parametrize("name", ["resnet34", f"hf-hub:timm/{SMALL}.lvd142m", ""])
def test_other_encoders_are_refused_with_the_choices(name):
    with pytest.raises(ThriftsegError, match="no plain vision transformer"):
        Foundation(name, 3, 2)


def test_fine_tuning_in_mixed_precision_reaches_every_parameter(network):
    with torch.autocast("cpu", torch.bfloat16):
        logits = network.coarse(torch.randn(2, 3, 28, 42))
    gradients = torch.autograd.grad(logits.square().mean(), list(network.parameters()))
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


@quick
@given(height=st.integers(1, 5), width=st.integers(1, 5), seed=st.integers(0, 99))
def test_upsampling_stays_within_the_nearby_logits_and_treats_classes_alike(height, width, seed):
    torch.manual_seed(seed)
    upsampler = GuidedUpsampler(5).eval()
    logits, features, images = (torch.randn(2, channels, height, width) for channels in (4, 5, 3))
    upsampled = upsampler(logits, features, images)
    assert (upsampled <= F.interpolate(F.max_pool2d(logits, 3, 1, 1), scale_factor=CELLS) + 1e-5).all()
    torch.testing.assert_close(upsampler(-logits.flip(1), features, images), -upsampled.flip(1))


def test_the_upsampler_learns_edges_that_bilinear_upsampling_cannot_place():
    def batch():
        truth = (F.interpolate(torch.randn(8, 1, 6, 6), size=4 * CELLS, mode="bicubic") > 0).float()
        return 8 * F.avg_pool2d(truth, CELLS) - 4, truth * torch.randn(8, 3, 1, 1).sign(), truth

    torch.manual_seed(0)
    upsampler, features = GuidedUpsampler(1), torch.zeros(8, 1, 4, 4)
    optimiser = torch.optim.Adam(upsampler.parameters(), 0.01)
    for _ in range(60):
        logits, images, truth = batch()
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(upsampler(logits, features, images), truth).backward()
        optimiser.step()
    logits, images, truth = batch()
    guided, bilinear = upsampler(logits, features, images), F.interpolate(logits, scale_factor=CELLS, mode="bilinear")
    assert ((guided > 0) != truth).sum() < 0.5 * ((bilinear > 0) != truth).sum()


@pytest.mark.filterwarnings("ignore")
def test_one_onnx_graph_serves_every_size(network, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    file = tmp_path / "model.onnx"
    torch.onnx.export(network, (torch.randn(2, 3, 70, 98),), file, dynamic_shapes=(free,), verbose=False)
    session = onnxruntime.InferenceSession(file)
    for shape in (1, 3, 61, 45), (3, 3, 9, 130), (1, 3, 530, 42):
        images = torch.randn(shape)
        (logits,) = session.run(None, {"images": images.numpy()})
        np.testing.assert_allclose(logits, network(images).detach(), atol=2e-3)
