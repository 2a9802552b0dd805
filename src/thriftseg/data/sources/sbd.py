"""The Semantic Boundaries Dataset: further masks for VOC 2012's images, stored as MATLAB files."""

from pathlib import Path

import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.errors import ThriftsegError


def find_sbd(root: Path) -> Path | None:
    """The folder with `cls`, `img` and the lists, as the archive unpacks or as torchvision rearranges it."""
    patterns = ("benchmark_RELEASE/dataset/cls", "*/benchmark_RELEASE/dataset/cls", "*/dataset/cls", "*/cls", "cls")
    return next((found.parent for pattern in patterns for found in sorted(root.glob(pattern))), None)


def read_sbd_mask(path: Path) -> Pixels:
    from scipy.io import loadmat  # slow to import, and only one protocol needs it

    try:
        with path.open("rb") as file:
            mask = loadmat(file)["GTcls"][0]["Segmentation"][0]
    except Exception as error:  # scipy raises many kinds for a damaged file
        raise ThriftsegError(f"{path}: not a readable SBD class mask ({error})") from error
    if not isinstance(mask, np.ndarray) or mask.ndim != 2 or mask.dtype != np.uint8:
        raise ThriftsegError(f"{path}: GTcls.Segmentation is not a table of 8-bit class numbers")
    return np.ascontiguousarray(mask)
