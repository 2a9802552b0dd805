"""What old drivers, old cards, small containers and fp16 would break."""

from types import SimpleNamespace

import pytest
import timm
import torch

from tests.toy_task import Numbers, schedule
from thriftseg.errors import ThriftsegError
from thriftseg.models.storage import SkipRandomInit
from thriftseg.runtime.gpus import visible_gpus
from thriftseg.runtime.hardware import default_device
from thriftseg.training import batches
from thriftseg.training.launch import local_ranks
from thriftseg.training.optimisers import build_optimiser
from thriftseg.training.ranks import Ranks


def pretend(monkeypatch, capability=(8, 6), driver=True, builds=("sm_75", "sm_80", "sm_90a", "compute_120")):
    answers = {
        "device_count": 8,
        "is_available": driver,
        "get_arch_list": builds,
        "get_device_capability": capability,
        "get_device_name": "Old Card",
        "get_device_properties": SimpleNamespace(total_memory=16),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (13, 0)])
def test_a_card_with_kernels_gets_a_rank(monkeypatch, capability):
    pretend(monkeypatch, capability)
    assert (visible_gpus(), local_ranks()) == ((8, 16), 8)
    monkeypatch.setenv("THRIFTSEG_RANKS", "9")
    with pytest.raises(ThriftsegError, match="each rank needs a GPU"):
        local_ranks()


@pytest.mark.parametrize(
    ("machine", "cause"),
    [({"driver": False}, "driver may be too old"), ({"capability": (7, 0)}, "no kernels for the Old")],
)
def test_an_unusable_gpu_stops_a_study_and_leaves_predicting_to_the_cpu(monkeypatch, capsys, machine, cause):
    pretend(monkeypatch, **machine)
    with pytest.raises(ThriftsegError, match=f"{cause}.*docs/gpus.md"):
        local_ranks()
    assert default_device().type == "cpu"
    assert cause in capsys.readouterr().err


def test_fewer_cores_than_gpus_leave_the_loading_to_the_ranks(monkeypatch):
    monkeypatch.delenv("THRIFTSEG_WORKERS", raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    for cores, workers in ((1, 0), (4, 0), (16, 3)):
        monkeypatch.setattr(batches, "usable_cores", lambda cores=cores: cores)
        assert batches.worker_count(Ranks(torch.device("cuda"))) == workers


def test_batches_avoid_shared_memory_that_is_too_small(monkeypatch):
    monkeypatch.setenv("THRIFTSEG_WORKERS", "1")

    def batch(room):
        monkeypatch.setattr(batches, "shared_memory", lambda: room)
        (only,) = batches.Loader(Numbers(4), [[(0, 0), (3, 1)]], 2, Ranks(torch.device("cpu")))
        return only

    roomy, cramped = batch(10**6), batch(100)
    torch.testing.assert_close(cramped, roomy)
    assert (roomy["inputs"].is_shared(), cramped["inputs"].is_shared()) == (True, False)


def test_sgd_learns_as_usual_after_the_scaler_skips_its_first_step(monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda tensor, **_: torch.full_like(tensor, torch.nan))
    weight, scaler = torch.nn.Parameter(torch.ones(4)), torch.amp.GradScaler("cpu")
    sgd = build_optimiser([{"params": [weight]}], schedule(optimiser="sgd", learning_rate=0.1, weight_decay=0))
    for slope in (torch.inf, 1.0):
        scaler.scale((slope * weight).sum()).backward()
        scaler.step(sgd)
        scaler.update()
        sgd.zero_grad()
    assert weight.tolist() == pytest.approx([0.9] * 4)


def test_skipping_the_random_start_ends_for_those_that_draw_until_they_are_within_bounds():
    with SkipRandomInit():
        weight = torch.nn.Parameter(torch.full((50,), 9.0))
        torch.nn.init.trunc_normal_(weight)
        drawn = torch.nn.init.trunc_normal_(torch.full((50,), 9.0))
        timm.create_model("hiera_tiny_224")
    assert drawn.abs().max() <= 2
