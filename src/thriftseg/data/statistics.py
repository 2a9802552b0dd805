"""The mean and deviation of each band."""

import cv2
import numpy as np

from thriftseg.data.sampling.samples import Samples
from thriftseg.formats.card import Normalisation

MIN_DEVIATION = 1 / 255  # a constant channel must not be divided by zero


def colour_statistics(images: Samples) -> Normalisation:
    """Over all pixels, in doubles: squaring 8-bit values would wrap."""
    pixels, (sums, squares) = 0, np.zeros((2, images[0, 0]["image"].shape[2]))
    for number in range(len(images)):
        image = images[number, 0]["image"]
        mean, deviation = (np.ravel(moment) / 255 for moment in cv2.meanStdDev(image))
        area = image.shape[0] * image.shape[1]
        pixels += area
        sums += area * mean
        squares += area * (deviation**2 + mean**2)
    mean = sums / pixels
    deviation = np.sqrt(np.maximum(squares / pixels - mean**2, MIN_DEVIATION**2))
    # Rounded, so that the last bits of a sum don't retrain a study on another machine.
    return Normalisation(mean=tuple(mean.round(4)), std=tuple(deviation.round(4)))
