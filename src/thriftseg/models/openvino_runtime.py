"""Runs a network's trunk in OpenVINO, which on a CPU takes about half of torch's time for a transformer."""

import sys
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from thriftseg.runtime.hardware import autocast_dtype

Graph = Any
"""An `openvino.Model`."""


def is_installed() -> bool:
    return find_spec("openvino") is not None


@cache
def library() -> ModuleType:
    # Importing OpenVINO or NNCF reports to Intel, unless this package is missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


@cache
def _core() -> Any:
    return library().Core()


def read_graph(file: Path) -> Graph:
    """Raises RuntimeError if it is missing or damaged."""
    return _core().read_model(file)


def save_graph(graph: Graph, file: Path) -> None:
    """The weights go beside `file`, as .bin."""
    library().save_model(graph, file, compress_to_fp16=False)


class OpenVinoTrunk(nn.Module):
    """Uses as many threads as torch would, and may be called from several at once."""

    def __init__(self, graph: Graph, *, half: bool = True) -> None:
        super().__init__()
        self.graph, self._own = graph, threading.local()
        self._precision = "bf16" if half and autocast_dtype(torch.device("cpu")) else "f32"

    def forward(self, inputs: Tensor) -> Tensor:
        requests, threads = vars(self._own), torch.get_num_threads()
        if str(threads) not in requests:
            options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": self._precision}
            compiled = _core().compile_model(self.graph, "CPU", options | {"ENABLE_CPU_PINNING": False})
            requests[str(threads)] = compiled.create_infer_request()
        # One at a time: the working set stays in the cache, and no result depends on its batch.
        plain = inputs.float().contiguous().numpy()
        results = [requests[str(threads)].infer(one[None], share_inputs=True)[0] for one in plain]
        return torch.cat([torch.from_numpy(result) for result in results])
