import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Architecture
from thriftseg.models.encoders import build_encoder
from thriftseg.models.networks import build_network
from thriftseg.models.networks.unet import UpsampleConcatConv
from thriftseg.models.storage import SkipRandomInit


def network_of(network, encoder):
    return build_network(Architecture(network=network, encoder=encoder), 21).eval()


def test_the_unet_has_the_published_size_and_stride():
    network = network_of("unet", "resnet34")
    assert sum(parameter.numel() for parameter in network.parameters()) == 24_384_405
    assert network.coarse(torch.zeros(1, 3, 64, 96)).shape == (1, 21, 16, 24)


@given(st.integers(1, 5), st.integers(1, 5), st.integers(1, 4), st.integers(1, 4))
def test_the_transposed_convolution_is_upsampling_then_convolution(height, width, deep_channels, skip_channels):
    torch.manual_seed(0)
    layer = UpsampleConcatConv(deep_channels, skip_channels, 3).double()
    deep = torch.randn(2, deep_channels, height, width, dtype=torch.float64, requires_grad=True)
    skip = torch.randn(2, skip_channels, 2 * height, 2 * width, dtype=torch.float64, requires_grad=True)
    plain = F.conv2d(torch.cat([F.interpolate(deep, scale_factor=2), skip], 1), layer.weight, padding=1)
    ours = layer(deep, skip)
    torch.testing.assert_close(ours, plain)
    inputs, weights = (deep, skip, layer.weight), torch.randn_like(plain)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs, weights), torch.autograd.grad(plain, inputs, weights))


@pytest.mark.parametrize(("encoder", "rates"), [("resnet50", [12]), ("vgg16_bn", [6, 12, 18, 24])])
def test_deeplab_has_stride_8_and_takes_the_tensors_of_an_undilated_encoder(encoder, rates):
    network = network_of("deeplab", encoder)
    assert network.coarse(torch.zeros(1, 3, 32, 48)).shape == (1, 21, 4, 6)
    assert [branch.dilation[0] for branch in network.head.branches] == rates
    with SkipRandomInit():
        network.encoder.load_state_dict(build_encoder(encoder).state_dict())


@torch.no_grad()
def test_vgg_computes_what_torchvisions_does():
    theirs = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"], batch_norm=True).train()
    ours = build_encoder("vgg16_bn").train()
    ours.body.features.load_state_dict(theirs.state_dict())
    images = torch.randn(2, 3, 32, 64)
    maps = ours(images)
    torch.testing.assert_close(maps[-1], theirs(images))
    assert [tuple(features.shape[1:3]) for features in maps] == [(256, 8), (512, 4), (512, 2), (512, 1)]


@torch.no_grad()
def test_sobel_input_is_the_two_derivatives_of_padded_grey():
    encoder = build_encoder("vgg16_bn_sobel").eval()
    seen = []
    encoder.body.features[0].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    images = torch.randn(1, 3, 32, 32)
    encoder(images)
    grey = F.pad(images, (2, 2, 2, 2)).mean(1)[0]
    across, down = grey[:, :-2] - grey[:, 2:], grey[:-2] - grey[2:]
    torch.testing.assert_close(seen[0][0, 0], across[:-2] + 2 * across[1:-1] + across[2:])
    torch.testing.assert_close(seen[0][0, 1], down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:])


def test_residual_blocks_start_at_zero_only_when_asked():
    assert build_encoder("resnet18").body.layer2[0].bn2.weight.eq(1).all()
    assert build_encoder("resnet18", zero_init_residual=True).body.layer2[0].bn2.weight.eq(0).all()


@pytest.mark.parametrize("name", ["test_vit", "test_mambaout", "test_convnext", "test_efficientnet"])
def test_other_timm_encoders_work_in_the_unet(name):
    network = network_of("unet", name)
    maps = network.encoder(torch.zeros(1, 3, 64, 96))
    assert [features.shape[1:] for features in maps] == [
        (channels, 64 // stride, 96 // stride)
        for channels, stride in zip(network.encoder.channels, (4, 8, 16, 32), strict=True)
    ]
    logits = network(torch.randn(1, 3, 45, 7))
    assert logits.shape == (1, 21, 45, 7)
    logits.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize(
    ("network", "encoder", "message"),
    [
        ("unet", "resnet35", "unknown encoder"),
        ("unet", "hf-hub:timm/resnet18.a1_in1k", "unknown encoder"),
        ("unet", "gmlp_ti16_224", "any size"),
        ("deeplab", "test_vit", "output stride 8"),
    ],
)
def test_an_unusable_encoder_is_named(network, encoder, message):
    with pytest.raises(ThriftsegError, match=message) as error:
        network_of(network, encoder)
    assert encoder in str(error.value)
