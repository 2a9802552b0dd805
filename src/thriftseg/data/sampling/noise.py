"""Random numbers that depend on a sample's seed alone: not on its batch, its rank or the device."""

import math

import torch
from torch import Tensor


def _mix(value: Tensor) -> Tensor:
    """An avalanche hash of int32 values. The masks turn torch's signed shifts into logical ones."""
    value = (value ^ (value >> 16 & 0xFFFF)) * 0x7FEB352D
    value = (value ^ (value >> 15 & 0x1FFFF)) * (0x846CA68B - 2**32)
    return value ^ (value >> 16 & 0xFFFF)


def random_bits(seeds: Tensor, stream: int, *shape: int) -> Tensor:
    """(len(seeds), *shape) int32. Each `stream` is independent of the others."""
    keys = _mix(_mix(seeds.int()) + stream)
    places = _mix(torch.arange(math.prod(shape), dtype=torch.int32, device=seeds.device))
    return _mix(keys[:, None] ^ places).view(len(seeds), *shape)


def uniform(seeds: Tensor, stream: int, *shape: int) -> Tensor:
    return (random_bits(seeds, stream, *shape) & 0xFFFFFF) / 2**24


def integers(seeds: Tensor, stream: int, low: int, high: int, *shape: int) -> Tensor:
    """From `low` to `high`, both included."""
    return (random_bits(seeds, stream, *shape) & 0x7FFFFFFF).long() % (high - low + 1) + low
