"""Resizing that keeps images and labels aligned."""

import cv2
import numpy as np

from thriftseg.data.catalog import Pixels
from thriftseg.formats.labels import VOID

MOST_CHANNELS = 4
"""That OpenCV shrinks by area at once."""


def resize_image(image: Pixels, height: int, width: int) -> Pixels:
    if image.shape[:2] == (height, width):
        return image
    if image.shape[2] > MOST_CHANNELS:
        parts = np.split(image, range(MOST_CHANNELS, image.shape[2], MOST_CHANNELS), 2)
        return np.dstack([resize_image(part, height, width) for part in parts])
    interpolation = cv2.INTER_AREA if height < image.shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)


def resize_labels(mask: Pixels, height: int, width: int) -> Pixels:
    """Nearest neighbour, except that the strokes and dots of a sparse mask survive any shrinking."""
    resized = np.asarray(cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
    if height >= mask.shape[0] and width >= mask.shape[1]:
        return resized
    labelled = mask != VOID
    if 2 * np.count_nonzero(labelled) < mask.size:
        rows, columns = np.divmod(np.flatnonzero(labelled), mask.shape[1])
        landing = (2 * rows + 1) * height // (2 * mask.shape[0]), (2 * columns + 1) * width // (2 * mask.shape[1])
        resized[landing] = np.where(resized[landing] == VOID, mask[rows, columns], resized[landing])
    return resized


def centre_square(array: Pixels) -> Pixels:
    side = min(array.shape[:2])
    top, left = (array.shape[0] - side) // 2, (array.shape[1] - side) // 2
    return array[top : top + side, left : left + side]
