"""Which device to use, and at what precision."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from thriftseg.runtime.console import say
from thriftseg.runtime.gpus import CURE, gpu_fault


def default_device() -> torch.device:
    if fault := gpu_fault():
        _say_once(f"{fault}, so the CPU is used. {CURE}.")
    usable = not fault and torch.cuda.is_available()
    return torch.device("cuda", torch.cuda.current_device()) if usable else torch.device("cpu")


_say_once = cache(say)


def synchronise(device: torch.device) -> None:
    """Before reading a clock: a GPU's work is only queued."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the hardware computes in itself. An emulated one is slower than fp32."""
    if device.type == "cuda":
        if torch.version.hip:
            return torch.bfloat16
        major, _ = torch.cuda.get_device_capability(device)
        # Tensor cores came with compute capability 7, and their bf16 with 8.
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else None
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
            return torch.bfloat16
    return None


def autocast(device: torch.device, dtype: torch.dtype | None) -> torch.autocast:
    """None computes in fp32."""
    return torch.autocast(device.type, dtype, enabled=dtype is not None)


@contextmanager
def fixed_shapes() -> Iterator[None]:
    """cuDNN then times its algorithms for each new shape, which pays on crops and not on whole images."""
    earlier, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = earlier


def precision_name(dtype: torch.dtype | None) -> str:
    return {torch.bfloat16: "bf16", torch.float16: "fp16", None: "fp32"}[dtype]


def describe(device: torch.device, runtime: str | None = None) -> str:
    precision = runtime or precision_name(autocast_dtype(device))
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, {precision}"
    if device.type == "cpu":
        name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        threads = torch.get_num_threads()
        return f"{name} CPU, {threads} thread{'s' * (threads > 1)}, {precision}"
    return f"{device.type}, {precision}"


def describe_all() -> str:
    device = default_device()
    return f"{torch.cuda.device_count()} x " * (device.type == "cuda") + describe(device)


def is_out_of_memory(error: Exception) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error)
