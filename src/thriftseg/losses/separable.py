"""Blurring and upsampling as matrix products, which on a CPU outrun one-channel convolutions and `interpolate`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

BLOCK = 32


def multiplied(maps: Tensor, axis: int, make_matrix: Callable[..., Tensor], *sizes: int) -> Tensor:
    """The rows (-1) or columns (-2) of contiguous maps, times the (inputs, outputs) `make_matrix(*sizes, device)`."""
    if torch.compiler.is_compiling():  # a graph can hold neither the cache nor the search for zeros
        matrix = make_matrix(*sizes, maps.device)
        return maps @ matrix if axis == -1 else matrix.T @ maps
    return _Product.apply(maps, _banded(make_matrix, sizes, maps.device), axis)


class BandedMatrix:
    """A matrix that is zero away from its diagonal. A CPU skips the zeros, in blocks of columns."""

    def __init__(self, matrix: Tensor, device: torch.device) -> None:
        self.blocks, self.transposed_blocks = _blocks(matrix, device), _blocks(matrix.T, device)


@lru_cache
def _banded(make_matrix: Callable[..., Tensor], sizes: tuple[int, ...], device: torch.device) -> BandedMatrix:
    return BandedMatrix(make_matrix(*sizes, torch.device("cpu")), device)


Blocks = list[tuple[slice, slice, Tensor]]


def _blocks(matrix: Tensor, device: torch.device) -> Blocks:
    step = BLOCK if device.type == "cpu" else matrix.shape[1]
    blocks = []
    for start in range(0, matrix.shape[1], step):
        outputs = slice(start, min(start + step, matrix.shape[1]))
        used = matrix[:, outputs].any(1).nonzero()[:, 0].tolist() or [0]
        inputs = slice(used[0], used[-1] + 1)
        blocks.append((inputs, outputs, matrix[inputs, outputs].contiguous().to(device)))
    return blocks


def _multiply(maps: Tensor, blocks: Blocks, axis: int) -> Tensor:
    shape = list(maps.shape)
    shape[axis] = blocks[-1][1].stop
    result = maps.new_empty(shape)
    for inputs, outputs, block in blocks:
        if axis == -1:
            torch.mm(maps.flatten(0, -2)[:, inputs], block, out=result.flatten(0, -2)[:, outputs])
        else:
            result[..., outputs, :] = block.T @ maps[..., inputs, :]
    return result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, band: BandedMatrix, axis: int) -> Tensor:
        context.band, context.axis = band, axis
        return _multiply(maps, band.blocks, axis)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        return _multiply(slopes.contiguous(), context.band.transposed_blocks, context.axis), None, None
