"""Small data sets, drawn for the tests of reading and splitting."""

import numpy as np
from PIL import Image

from thriftseg.data.checking.survey import survey
from thriftseg.data.sources.detect import read_catalog
from thriftseg.settings.data import DataSettings


def photo(seed, height=48, width=64):
    """Unlike the photo of any other seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 3, width // 3, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def regions(classes=3, height=48, width=64):
    """Background, with a block of each other class; the blocks touch."""
    mask = np.zeros((height, width), np.uint8)
    for number in range(1, classes):
        mask[6:30, 14 * number - 10 : 14 * number + 4] = number
    return mask


def save(path, pixels, palette=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    if palette is not None:
        image.putpalette([channel for colour in palette for channel in colour])
    image.save(path, **options)
    return path


def write_set(root, masks, suffix=".png", **options):
    for number, mask in enumerate(masks):
        save(root / "images" / f"{number}.png", photo(number))
        save(root / "masks" / f"{number}{suffix}", mask, **options)
    return root


def surveyed(root, **settings):
    settings = DataSettings(source=str(root), **settings)
    return survey(read_catalog(root, settings), settings)


def class_names(found):
    return [label.name for label in found.catalog.classes]


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags
