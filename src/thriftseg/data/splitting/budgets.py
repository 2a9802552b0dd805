"""Which training images a label budget buys."""

import math

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.index import LabelledIndex


def covering_order(class_pixels: NDArray[np.int64], seed: int) -> list[int]:
    """A seeded order of the images (rows) whose every prefix is a budget: budgets are nested, and the first images
    show every class, rarest first, before the rest follow at random."""
    shuffled = np.random.default_rng(seed).permutation(len(class_pixels))
    present = class_pixels[shuffled] > 0
    first: list[int] = []
    for label in np.argsort(present.sum(0), kind="stable"):
        if present[:, label].any() and not present[first, label].any():
            first.append(int(present[:, label].argmax()))
    return [*shuffled[first].tolist(), *np.delete(shuffled, first).tolist()]


def training_numbers(index: LabelledIndex, budget: int | None, seed: int, fold: int | None = None) -> list[int]:
    """Each seed draws its own budget, so the intervals cover the luck of which images get labelled."""
    numbers = index.taught(fold)
    order = covering_order(np.array([index.images[number].class_pixels for number in numbers]), seed)
    return sorted(numbers[place] for place in order[: math.ceil(len(numbers) * (budget or 100) / 100)])
