import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.models.cards import settled
from tests.training import ranks_script
from thriftseg.formats.card import Architecture
from thriftseg.models.networks import build_network
from thriftseg.training.ranks import Ranks

LAUNCH = "import sys; from thriftseg.training.launch import launch; sys.exit(launch(2, sys.argv[1:]))"


def test_two_ranks_compute_what_one_does_and_listen_on_loopback_only(tmp_path):
    out = tmp_path / "out.json"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", LAUNCH, ranks_script.__file__, out], env=environment, check=True, timeout=200)
    two = json.loads(out.read_text())
    assert two["ranks"] == 2
    for name, values in ranks_script.compute(Ranks(torch.device("cpu"))).items():
        assert two["results"][name] == pytest.approx(values, rel=1e-4, abs=1e-5), name
    assert set(two["listening"]) <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("encoder", ["efficientnet_b0", "mobilenetv3_small_050", "regnetx_002", "resnet18"])
def test_synchronised_batch_norm_computes_what_the_saved_model_does(encoder, monkeypatch):
    monkeypatch.setattr("thriftseg.training.ranks.DistributedDataParallel", lambda module, **_: module)
    network, images = (
        settled(build_network(Architecture(network="unet", encoder=encoder), 3)),
        torch.randn(2, 3, 64, 64),
    )
    expected, names = network(images), list(network.state_dict())
    Ranks(torch.device("cuda"), count=2).parallel(network)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    assert list(network.state_dict()) == names
    torch.testing.assert_close(network(images), expected)
