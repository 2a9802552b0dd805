"""Makes and opens the 8-bit copy of a network's trunk."""

from pathlib import Path

import torch
from torch import Tensor

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import WEIGHTS_FILE
from thriftseg.formats.int8 import INT8_CARD, INT8_FOLDER, INT8_GRAPH, Int8Card
from thriftseg.models import openvino_runtime
from thriftseg.models.openvino_runtime import Graph
from thriftseg.runtime.console import quiet_libraries
from thriftseg.runtime.files import file_hash


def is_supported() -> bool:
    """Without these instructions, sums of products can saturate, and a check made on another CPU would not hold."""
    capabilities = torch.cpu.get_capabilities()
    return openvino_runtime.is_installed() and any(map(capabilities.get, ("avx512_vnni", "avx_vnni", "amx_int8")))


def quantised(graph: Graph, inputs: list[Tensor]) -> Graph:
    """`inputs` show the range of each activation."""
    openvino_runtime.library()
    with quiet_libraries():
        import nncf

        return nncf.quantize(graph, nncf.Dataset([tensor.numpy() for tensor in inputs]), subset_size=len(inputs))


def save_int8(graph: Graph, model: Path, weights: str) -> None:
    Int8Card(weights=weights).write(model / INT8_CARD)
    openvino_runtime.save_graph(graph, model / INT8_GRAPH)


def read_int8(model: Path) -> Graph | None:
    if not (model / INT8_CARD).exists() or not is_supported():
        return None
    if Int8Card.read(model / INT8_CARD).weights != file_hash(model / WEIGHTS_FILE):
        return None
    try:
        return openvino_runtime.read_graph(model / INT8_GRAPH)
    except RuntimeError as error:
        raise ThriftsegError(
            f"{model / INT8_GRAPH}: is damaged. Delete {model / INT8_FOLDER}: the model works without it, more slowly"
        ) from error
