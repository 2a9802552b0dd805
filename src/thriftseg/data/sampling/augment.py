"""Augmentation of uint8 images. The only module that knows albumentations."""

import math
import random
from typing import Any

import albumentations as A
import cv2
import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.data.resize import resize_labels
from thriftseg.formats.card import Scale
from thriftseg.formats.labels import PADDING

PADDING_GREY = 115
_OF_COLOURS = A.ColorJitter, A.ToGray


class Augmentation:
    """A list of transforms whose outcome depends on the given seed alone."""

    def __init__(self, *transforms: A.BasicTransform) -> None:
        self._transforms = transforms

    def __call__(self, seed: int, **arrays: Pixels) -> dict[str, Pixels]:
        # One shared stream: Compose's own seeding gives each transform the same draws.
        generators = np.random.default_rng(seed), random.Random(seed)
        for transform in self._transforms:
            if isinstance(transform, _OF_COLOURS) and arrays["image"].shape[2] != 3:
                arrays["image"] = _by_threes(transform, arrays["image"], generators[1].getrandbits(32))
            else:
                transform.set_random_state(*generators)
                arrays = transform(**arrays)
        return {key: np.ascontiguousarray(array) for key, array in arrays.items()}


def _by_threes(transform: A.BasicTransform, image: Pixels, seed: int) -> Pixels:
    """The same change of colours for each three bands. A band that is left over is taken as grey."""
    bands, parts = image.shape[2], []
    for first in [*range(0, bands - 2, 3), *range(bands - bands % 3, bands)]:
        transform.set_random_state(np.random.default_rng(seed), random.Random(seed))
        count = 3 if first + 3 <= bands else 1
        part = np.repeat(image[..., first : first + count], 3 // count, 2)
        parts.append(transform(image=part)["image"][..., :count])
    return np.dstack(parts)


class _ResizedCrop(A.RandomResizedCrop):
    def apply_to_mask(self, mask: Pixels, crop_coords: tuple[int, int, int, int], **params: Any) -> Pixels:
        left, top, right, bottom = crop_coords
        return resize_labels(mask[top:bottom, left:right], *self.size)


class _ZoomedCrop(A.DualTransform):
    """A square crop at a random multiple of the working scale, padded where the image is smaller.

    It cuts before it resizes, so its cost doesn't grow with the image.
    """

    def __init__(self, size: int, scale: Scale, zoom: tuple[float, float]) -> None:
        super().__init__(p=1)
        self.size, self.scale, self.zoom = size, scale, zoom

    def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        shape = params["shape"][:2]
        zoom = math.exp(self.py_random.uniform(*map(math.log, self.zoom)))
        window, kept = [], []
        for stored, working in zip(shape, self.scale.size_for(*shape), strict=True):
            kept.append(min(self.size, max(1, round(working * zoom))))
            length = min(stored, max(1, round(kept[-1] * stored / (working * zoom))))
            start = self.py_random.randint(0, stored - length)
            window.append(slice(start, start + length))
        return {"window": tuple(window), "kept": tuple(kept)}

    def apply(self, image: Pixels, window: tuple[slice, slice], kept: tuple[int, int], **params: Any) -> Pixels:
        return self._padded(cv2.resize(image[window], kept[::-1]), PADDING_GREY)

    def apply_to_mask(self, mask: Pixels, window: tuple[slice, slice], kept: tuple[int, int], **params: Any) -> Pixels:
        return self._padded(resize_labels(mask[window], *kept), PADDING)

    def _padded(self, array: Any, value: int) -> Pixels:
        square = np.full((self.size, self.size, *array.shape[2:]), value, np.uint8)
        square[: array.shape[0], : array.shape[1]] = array
        return square


def _mirroring(overhead: bool) -> A.BasicTransform:
    return A.D4(p=1) if overhead else A.HorizontalFlip(p=0.5)


def resized_crops(size: int, overhead: bool) -> Augmentation:
    return Augmentation(_ResizedCrop((size, size), scale=(0.25, 1)), _mirroring(overhead), A.ColorJitter(p=0.5))


def zoomed_crops(size: int, scale: Scale, zoom: tuple[float, float], overhead: bool) -> Augmentation:
    blur = A.GaussianBlur(sigma_limit=(0.1, 1), p=0.5)
    return Augmentation(_ZoomedCrop(size, scale, zoom), _mirroring(overhead), blur)


def _distortions(size: int, blur: float) -> list[A.BasicTransform]:
    return [
        A.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8),
        A.ToGray(p=0.2),
        A.GaussianBlur(sigma_limit=(0.1, max(0.1, 2 * size / 224)), p=blur),  # the published 2 px is for 224 px views
    ]


def barlow_views(size: int, overhead: bool) -> tuple[Augmentation, Augmentation]:
    def view(blur: float, solarise: float) -> Augmentation:
        return Augmentation(
            A.RandomResizedCrop((size, size), scale=(0.08, 1), interpolation=cv2.INTER_CUBIC),
            _mirroring(overhead),
            *_distortions(size, blur),
            A.Solarize(threshold_range=(0.5, 0.5), p=solarise),
        )

    return view(blur=1, solarise=0), view(blur=0.1, solarise=0.2)


def strong_colours(size: int) -> Augmentation:
    """Moves no pixel, so labels of the undistorted crop still fit."""
    return Augmentation(*_distortions(size, blur=0.5))
