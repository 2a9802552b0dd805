import argparse
import subprocess
import sys

import pytest
import safetensors.torch
import timm
import torch
import torchvision
from torch import nn

from tests.models.cards import card_for
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE, WEIGHTS_FILE, Origin, PretrainedCard
from thriftseg.models import pretrained
from thriftseg.models.encoders import build_encoder
from thriftseg.models.networks import build_network
from thriftseg.models.pretrained import fetch_pretrained
from thriftseg.models.published import encoder_of, imagenet_weights
from thriftseg.models.storage import load_model, save_weights
from thriftseg.models.transfer import transfer
from thriftseg.runtime.files import file_hash


def network_of(network="unet", encoder="resnet18", outputs=3):
    return build_network(card_for(network, encoder).architecture, outputs)


def save_start(folder, network, parts):
    card = PretrainedCard(
        encoder="resnet18", parts=parts, normalisation=card_for().normalisation, origin=Origin(arm="x")
    )
    tensors = {name: value for name, value in network.state_dict().items() if name.split(".")[0] in parts}
    save_weights(folder, card, tensors)
    return tensors


def test_names_of_published_weights():
    assert imagenet_weights("resnet34") == imagenet_weights("resnet34.tv_in1k") == "resnet34.tv_in1k"
    assert imagenet_weights("convnext_tiny") == "convnext_tiny"
    assert [*map(encoder_of, ["resnet50.tv_in1k", "rotnet", "deepercluster"])] == [
        *("resnet50", "vgg16_bn", "vgg16_bn_sobel")
    ]
    check = "import sys, thriftseg.models.published; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@torch.no_grad()
def test_hub_weights_give_the_features_of_the_published_network(tmp_path):
    for out in "ab":
        fetch_pretrained("resnet18.a1_in1k", None, tmp_path / "cache", tmp_path / out, "imagenet")
    for file in (CARD_FILE, WEIGHTS_FILE):
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()
    assert PretrainedCard.read(tmp_path / "a" / CARD_FILE).normalisation.mean == (0.485, 0.456, 0.406)
    network = network_of().eval()
    transfer(tmp_path / "a", network)
    images = torch.randn(1, 3, 64, 64)
    expected = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().forward_features(images)
    torch.testing.assert_close(network.encoder(images)[-1], expected)


@pytest.mark.parametrize(
    ("weights", "prefix", "inputs"), [("rotnet", "module.", 3), ("deepercluster", "module.body.", 2)]
)
def test_checkpoints_of_the_documented_layout(tmp_path, monkeypatch, weights, prefix, inputs):
    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"], batch_norm=True)
    features[0] = nn.Conv2d(inputs, 64, 3)
    tensors = {f"{prefix}features.{name}": value for name, value in features.state_dict().items() if value.ndim}
    for spare in ("module.sobel.1.weight", "module.pred_layer.weight", f"{prefix}classifier.0.weight"):
        tensors[spare] = torch.ones(2)
    monkeypatch.setattr(pretrained, "fetch", lambda url, file: torch.save({"epoch": 3, "state_dict": tensors}, file))
    fetch_pretrained(weights, None, tmp_path, tmp_path / "out", weights)
    network = network_of("deeplab", encoder_of(weights))
    transfer(tmp_path / "out", network)
    torch.testing.assert_close(network.encoder.body.features.state_dict(), features.state_dict())


@pytest.mark.parametrize("weights", ["test_vit.r160_in1k", "test_convnext.r160_in1k"])
def test_a_local_file_carries_its_own_normalisation(tmp_path, weights):
    published = timm.create_model(weights)
    safetensors.torch.save_file(published.state_dict(), tmp_path / "mine.safetensors")
    fetch_pretrained(weights, tmp_path / "mine.safetensors", tmp_path, tmp_path / "out", "arm")
    assert PretrainedCard.read(tmp_path / "out" / CARD_FILE).normalisation.mean == (0.5, 0.5, 0.5)
    network = network_of("unet", encoder_of(weights))
    transfer(tmp_path / "out", network)
    assert all(map(torch.equal, network.encoder.parameters(), published.parameters()))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda own, other: {"state_dict": prefixed("backbone.", own) | {"head.weight": torch.ones(2)}},
        lambda own, other: {"model": prefixed("encoder.", own), "arguments": argparse.Namespace(rate=1)},
        lambda own, other: {"state_dict": prefixed("module.encoder_k.", other) | prefixed("module.encoder_q.", own)},
        lambda own, other: {"state_dict_ema": other, "state_dict": own},
    ],
)
def test_the_trained_encoder_is_found_under_any_prefix(tmp_path, wrap):
    own, other = (timm.create_model("test_resnet").state_dict() for _ in range(2))
    torch.save(wrap(own, other), tmp_path / "mine.pth")
    fetch_pretrained("test_resnet", tmp_path / "mine.pth", tmp_path, tmp_path / "out", "arm")
    network = network_of("unet", "test_resnet")
    transfer(tmp_path / "out", network)
    assert all(tensor.equal(own[name]) for name, tensor in network.encoder.body.state_dict().items())


def prefixed(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def test_a_mismatch_shows_the_keys_that_were_found_and_two_encoders_are_refused(tmp_path):
    own = timm.create_model("test_resnet").state_dict()
    for content, message in (
        ({"net": {"stem.kernel": torch.ones(2)}}, r"missing.*It holds: net\.stem\.kernel"),
        ({"student": own, "teacher": own}, r"both `student\.` and `teacher\.`"),
    ):
        torch.save(content, tmp_path / "mine.pth")
        with pytest.raises(ThriftsegError, match=message):
            fetch_pretrained("test_resnet", tmp_path / "mine.pth", tmp_path, tmp_path / "out", "arm")


@pytest.mark.parametrize("name", ["test_vit", "test_vit3", "deit_tiny_distilled_patch16_224", "eva02_tiny_patch14_224"])
def test_any_plain_transformers_weights_fit_the_foundation_network(tmp_path, name):
    torch.save(timm.create_model(name).state_dict(), tmp_path / "mine.pth")
    fetch_pretrained(name, tmp_path / "mine.pth", tmp_path, tmp_path / "out", "arm")
    network = network_of("foundation", name)
    assert transfer(tmp_path / "out", network)
    network(torch.rand(2, 3, 50, 70)).sum().backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []  # DDP needs that


def test_the_card_names_the_users_file_rather_than_the_published_weights(tmp_path):
    torch.save(timm.create_model("resnet18").state_dict(), tmp_path / "mine.pth")
    fetch_pretrained("resnet18.a1_in1k", tmp_path / "mine.pth", tmp_path, tmp_path / "out", "imagenet")
    notes = PretrainedCard.read(tmp_path / "out/model.json").origin.notes
    assert notes == [f"Started from the file mine.pth (SHA-256 {file_hash(tmp_path / 'mine.pth')})."]


def test_weights_that_cannot_be_fetched_say_how_to_supply_them(tmp_path, monkeypatch):
    def unreachable(url, file):
        raise ThriftsegError(f"{url}: no connection")

    monkeypatch.setattr(pretrained, "fetch", unreachable)
    with pytest.raises(ThriftsegError, match=r"no connection.*weights\.files\.arm$"):
        fetch_pretrained("rotnet", None, tmp_path, tmp_path / "out", "arm")
    with pytest.raises(ThriftsegError, match=r"resnet18\.a1_in1k"):
        fetch_pretrained("resnet18.misspelt", None, tmp_path, tmp_path / "out", "arm")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("layer4.1.bn2.running_var"), r"1 missing.*layer4\.1\.bn2\.running_var"),
        (lambda tensors: tensors.update({"bn1.bias": torch.ones(3)}), "another shape"),
        (lambda tensors: tensors.update({"layer1.2.conv1.weight": torch.ones(3)}), "deeper"),
        (lambda tensors: tensors.update(arguments=argparse.ArgumentTypeError()), "more than tensors"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, change, message):
    tensors = dict(build_encoder("resnet18").body.state_dict())
    change(tensors)
    torch.save(tensors, tmp_path / "mine.pth")
    with pytest.raises(ThriftsegError, match=rf"mine\.pth.*{message}"):
        fetch_pretrained("resnet18.a1_in1k", tmp_path / "mine.pth", tmp_path, tmp_path / "out", "arm")


@pytest.mark.parametrize(
    ("parts", "target", "moving"),
    [
        (["encoder", "decoder"], "unet", ("encoder", "decoder")),
        (["encoder", "decoder"], "deeplab", ("encoder",)),
        (["encoder"], "unet", ("encoder",)),
        ([], "unet", ()),
    ],
)
def test_exactly_the_parts_move(tmp_path, parts, target, moving):
    source = network_of(outputs=5)
    for tensor in source.state_dict().values():
        tensor += 1
    save_start(tmp_path, source, parts)
    network = network_of(target)
    before = {name: value.clone() for name, value in network.state_dict().items()}
    moved = transfer(tmp_path, network)
    after = network.state_dict()
    assert moved == [name for name in after if name.startswith(moving)]
    assert moved == [name for name in after if not torch.equal(after[name], before[name])]
    torch.testing.assert_close(
        {name: after[name] for name in moved}, {name: source.state_dict()[name] for name in moved}
    )


def test_weights_of_another_encoder_change_nothing(tmp_path):
    save_start(tmp_path, network_of(), ["encoder"])
    network = network_of(encoder="resnet34")
    before = network.encoder.body.conv1.weight.clone()
    with pytest.raises(ThriftsegError, match=r"resnet18.*missing"):
        transfer(tmp_path, network)
    assert torch.equal(network.encoder.body.conv1.weight, before)


def test_loading_draws_no_random_numbers_and_names_a_damaged_file(tmp_path):
    with pytest.raises(ThriftsegError, match="not a model"):
        load_model(tmp_path)
    save_weights(tmp_path, card_for(), network_of().state_dict())
    state = torch.get_rng_state()
    load_model(tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
    card_for(names=("a", "b")).write(tmp_path / CARD_FILE)
    with pytest.raises(ThriftsegError, match=r"another shape, such as head\.weight"):
        load_model(tmp_path)
    (tmp_path / WEIGHTS_FILE).write_bytes((tmp_path / WEIGHTS_FILE).read_bytes()[:100_000])
    with pytest.raises(ThriftsegError, match=WEIGHTS_FILE):
        load_model(tmp_path)
