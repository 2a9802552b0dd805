"""Which images would teach the most, after Uncertainty Herding (Bae et al. 2025)."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]


def similarities(descriptors: Rows) -> Rows:
    """A Gaussian kernel of the directions from the mean, whose width is the usual distance between two images."""
    centred = descriptors - descriptors.mean(0)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    distances = np.maximum(2 - 2 * centred @ centred.T, 0)
    return np.exp(-distances / max(float(np.median(distances)), 1e-6))


def herd(similar: Rows, known: list[int], candidates: list[int], count: int, doubt: Rows | None = None) -> list[int]:
    """In turn, the candidate that adds most to how well all images are covered, each weighted by its `doubt`."""
    weights = np.ones(len(similar), np.float32) if doubt is None else doubt
    covered, left, chosen = similar[known].max(0, initial=0), list(candidates), list[int]()
    while left and len(chosen) < count:
        chosen.append(left.pop(int((np.maximum(similar[left] - covered, 0) @ weights).argmax())))
        covered = np.maximum(covered, similar[chosen[-1]])
    return chosen
