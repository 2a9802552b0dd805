"""Decoded arrays in one file, which any number of ranks and workers map into memory without copying."""

import hashlib
import math
import zlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.formats.records import Record
from thriftseg.runtime.files import replacing


class PackIndex(Record):
    format: Literal[1] = 1
    names: list[str]
    shapes: list[tuple[int, ...]]
    ends: list[int]
    compressed: bool
    digest: str
    """Of the data file, so that the index stands for the whole pack."""


def write_pack(stem: Path, names: list[str], arrays: Iterable[Pixels], *, compressed: bool = False) -> None:
    shapes, ends, digest = [], [], hashlib.sha256()
    with replacing(stem.with_suffix(".bin")) as file:
        for array in arrays:
            raw = np.ascontiguousarray(array).data
            block = zlib.compress(raw, 1) if compressed else raw
            file.write(block)
            digest.update(block)
            shapes.append(array.shape)
            ends.append(file.tell())
    index = PackIndex(names=names, shapes=shapes, ends=ends, compressed=compressed, digest=digest.hexdigest())
    index.write(stem.with_suffix(".json"), indent=None)


class Pack:
    def __init__(self, stem: Path) -> None:
        self._file = stem.with_suffix(".bin").absolute()
        self.index = PackIndex.read(stem.with_suffix(".json"))

    def __len__(self) -> int:
        return len(self.index.names)

    def __getitem__(self, number: int) -> Pixels:
        """A read-only array."""
        shape, ends = self.index.shapes[number], self.index.ends
        block = self._bytes[ends[number - 1] if number else 0 : ends[number]]
        if self.index.compressed:
            block = np.frombuffer(zlib.decompress(block.data, bufsize=math.prod(shape)), np.uint8)
        return block.reshape(shape)

    @cached_property
    def _bytes(self) -> Pixels:
        return np.asarray(np.memmap(self._file, np.uint8, "r")) if self.index.ends[-1] else np.zeros(0, np.uint8)

    def __getstate__(self) -> dict[str, object]:
        # A spawned worker maps the file itself rather than being sent its content.
        return {key: value for key, value in vars(self).items() if key != "_bytes"}
