"""A network's trunk as an OpenVINO graph. That takes seconds, so the last few are kept in the user's cache folder."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
import timm
import torch
from torch import Tensor, nn

from thriftseg.models import openvino_runtime
from thriftseg.models.networks.base import Network
from thriftseg.models.openvino_runtime import Graph, OpenVinoTrunk, read_graph, save_graph
from thriftseg.runtime.console import quiet_libraries
from thriftseg.runtime.files import keep_newest

PROBE_SIZES = (128, 160), (100, 76)
"""The first is traced, and the second shows whether the trace serves other sizes."""
TOLERANCE = 1e-3
GRAPHS_KEPT = 4
GRAPH_FILE = "graph.xml"


def accelerate(network: Network, bands: int) -> bool:
    """In place, for a network on the CPU that will learn no more. False where torch must go on running it."""
    if (graph := _graph_of(network, bands)) is not None:
        network.replace_trunk(OpenVinoTrunk(graph))
    return graph is not None


def _graph_of(network: Network, bands: int) -> Graph | None:
    if (trunk := network.trunk()) is None or not openvino_runtime.is_installed():
        return None
    kept = platformdirs.user_cache_path("thriftseg") / _identity(trunk)
    with suppress(RuntimeError, OSError):
        graph = read_graph(kept / GRAPH_FILE)
        kept.touch()
        return graph
    if (graph := _converted(network.eval(), bands)) is not None:
        with suppress(RuntimeError, OSError):  # a home that is full or read-only costs only time
            _keep(graph, kept)
    return graph


@contextmanager
def trunk_inputs(network: Network) -> Iterator[list[Tensor]]:
    """Collects what reaches the trunk meanwhile."""
    trunk, seen = network.trunk(), list[Tensor]()
    assert trunk is not None
    first = trunk[0] if isinstance(trunk, nn.Sequential) else trunk
    with first.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0].float().contiguous().split(1))):
        yield seen


def _identity(trunk: nn.Module) -> str:
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))]
    versions = torch.__version__, timm.__version__, openvino_runtime.library().__version__
    digest = hashlib.sha256(repr((trunk, versions, sources)).encode())
    for tensor in trunk.state_dict().values():
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]


@torch.no_grad()
def _converted(network: Network, bands: int) -> Graph | None:
    trunk, chance = network.trunk(), torch.Generator().manual_seed(0)
    assert trunk is not None
    with torch.autocast("cpu", enabled=False), quiet_libraries():
        with trunk_inputs(network) as inputs:
            for size in PROBE_SIZES:
                network.coarse(torch.randn(1, bands, *size, generator=chance))
        traced, other = inputs
        shape = [side if side == second else -1 for side, second in zip(traced.shape, other.shape, strict=True)]
        try:
            graph = openvino_runtime.library().convert_model(trunk, example_input=traced, input=[shape])
            result, expected = OpenVinoTrunk(graph, half=False)(other), trunk(other)
        except Exception:  # the tracer's and the converter's errors share no base class
            return None
    agrees = result.shape == expected.shape and (result - expected).norm() <= TOLERANCE * expected.norm()
    return graph if agrees else None


def _keep(graph: Graph, folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    keep_newest(folder.parent, GRAPHS_KEPT - 1)
    partial = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        save_graph(graph, partial / GRAPH_FILE)
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
