"""The pictures that scoring leaves for the report and for MLflow."""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thriftseg.data.bands import visible
from thriftseg.data.catalog import Pixels
from thriftseg.data.overlay import overlay
from thriftseg.data.resize import centre_square, resize_image, resize_labels
from thriftseg.data.sampling.samples import Samples
from thriftseg.formats.card import Scale
from thriftseg.formats.labels import LabelClass, palette
from thriftseg.formats.scores import PREDICTIONS_FOLDER, WORST_FOLDER, worst_images

SHOWN_IMAGES = 8
SHOWN_SIDE = 224
VALIDATION_PICTURES = "pictures"


class Shrunk(NamedTuple):
    """A small, compressed copy of a prediction. All are kept, since the worst are known only at the end."""

    size: tuple[int, int]
    compressed: bytes

    def mask(self) -> Pixels:
        return np.frombuffer(zlib.decompress(self.compressed), np.uint8).reshape(self.size)


def shrunk(prediction: Pixels) -> Shrunk:
    size = Scale(short_side=min(SHOWN_SIDE, *prediction.shape)).size_for(*prediction.shape)
    return Shrunk(size, zlib.compress(resize_labels(prediction, *size).tobytes(), 1))


def save_predictions(counts: NDArray, small: list[Shrunk], classes: list[LabelClass], out: Path, variant: str) -> None:
    home = out / PREDICTIONS_FOLDER / variant
    for folder, numbers in ((home, _spread(len(small))), (home / WORST_FOLDER, worst_images(counts))):
        folder.mkdir(parents=True, exist_ok=True)
        for number in numbers:
            picture = Image.fromarray(small[number].mask())
            picture.putpalette(palette(classes))
            picture.save(folder / f"{number}.png")


def save_validation_sheet(
    val: Samples, small: list[Shrunk], classes: list[LabelClass], out: Path, variant: str
) -> None:
    """A column for each image: itself, its truth and its prediction."""
    columns = []
    for number in _spread(len(small)):
        sample = val[number, 0]
        square = resize_image(centre_square(visible(sample["image"])), SHOWN_SIDE, SHOWN_SIDE)
        masks = (
            resize_labels(centre_square(m), SHOWN_SIDE, SHOWN_SIDE) for m in (sample["mask"], small[number].mask())
        )
        columns.append(np.vstack([square, *(overlay(square, mask, classes) for mask in masks)]))
    (folder := out / VALIDATION_PICTURES).mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.hstack(columns)).save(folder / f"validation-{variant}.png")


def _spread(images: int) -> list[int]:
    return sorted(set(np.linspace(0, images - 1, SHOWN_IMAGES).round().astype(int).tolist()))
