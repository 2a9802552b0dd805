import pytest
import torch

from thriftseg.runtime.hardware import autocast_dtype, describe


@pytest.mark.parametrize(("capability", "dtype"), [((6, 1), None), ((7, 0), torch.float16), ((9, 0), torch.bfloat16)])
def test_a_gpu_gets_the_type_that_it_has(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert autocast_dtype(torch.device("cuda")) == dtype


@pytest.mark.parametrize(
    ("feature", "precision"), [("avx512_f", "fp32"), ("avx512_bf16", "bf16"), ("amx_bf16", "bf16")]
)
def test_a_cpu_gets_bf16_only_with_its_instructions(monkeypatch, feature, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    assert describe(torch.device("cpu")).endswith(precision)
