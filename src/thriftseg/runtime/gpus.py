"""The GPUs that this process sees, and whether the installed torch can use them."""

import warnings
from typing import NamedTuple

import torch

from thriftseg.errors import ThriftsegError

CURE = "Install a torch that suits it, as docs/gpus.md shows, or hide it by setting CUDA_VISIBLE_DEVICES to nothing"


class Gpus(NamedTuple):
    count: int  # type: ignore[assignment]
    memory: int
    """Bytes, of the smallest."""


def gpu_fault() -> str | None:
    """Why the GPUs that are there can't be used. Without a usable driver, torch counts them all the same."""
    if not torch.cuda.device_count():
        return None
    build = f"This torch (CUDA {torch.version.cuda})"
    with warnings.catch_warnings(action="ignore"):  # torch's own, which say the same at length
        if not torch.cuda.is_available():
            return f"{build} can't start the GPU, whose driver may be too old"
        for number in range(0 if torch.version.hip else torch.cuda.device_count()):
            if not _has_kernels(*torch.cuda.get_device_capability(number)):
                return f"{build} has no kernels for the {torch.cuda.get_device_name(number)}"
    return None


def _has_kernels(major: int, minor: int) -> bool:
    """A binary serves later cards of its own generation, and PTX every later card."""
    builds = [name.rstrip("af").split("_") for name in torch.cuda.get_arch_list()]
    return any(
        int(code) <= 10 * major + minor and (kind == "compute" or int(code) // 10 == major) for kind, code in builds
    )


def visible_gpus() -> Gpus | None:
    """For work that would take far too long if it fell back on the CPU."""
    if fault := gpu_fault():
        raise ThriftsegError(f"{fault}. {CURE}.")
    sizes = [torch.cuda.get_device_properties(number).total_memory for number in range(torch.cuda.device_count())]
    return Gpus(len(sizes), min(sizes)) if sizes else None
