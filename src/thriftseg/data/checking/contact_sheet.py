"""One picture of many images under their masks, to see at a glance that they were read right."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from thriftseg.data.bands import visible
from thriftseg.data.catalog import Pixels
from thriftseg.data.checking.survey import Survey, Surveyed
from thriftseg.data.images import read_image
from thriftseg.data.overlay import overlay
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import LabelClass
from thriftseg.runtime.threads import map_in_threads

_TILE, _COLUMNS, _MOST_TILES, _LINE = 256, 6, 24, 18


def write_contact_sheet(survey: Survey, path: Path) -> None:
    items, classes = _chosen(survey), survey.catalog.classes
    tiles = map_in_threads(lambda item: _tile(item, survey), items, "Drawing overlays")
    named = [label for label, pixels in zip(classes, survey.class_pixels, strict=True) if pixels]
    write_sheet([item.sample.name for item in items], list(tiles), named, path)


def write_sheet(names: list[str], tiles: list[Image.Image], named: list[LabelClass], path: Path) -> None:
    columns = min(len(tiles), _COLUMNS)
    row_height = max(tile.height for tile in tiles) + _LINE + 4
    legend_top = -(-len(tiles) // columns) * row_height
    sheet = Image.new("RGB", (columns * (_TILE + 4), legend_top + -(-len(named) // columns) * _LINE + 4), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for number, (name, tile) in enumerate(zip(names, tiles, strict=True)):
        left, top = number % columns * (_TILE + 4), number // columns * row_height
        sheet.paste(tile, (left, top))
        pen.text((left + 2, top + tile.height + 2), _shortened(name), "black", font)
    for number, label in enumerate(named):
        left, top = number % columns * (_TILE + 4), legend_top + number // columns * _LINE
        pen.rectangle((left + 2, top + 2, left + 14, top + 14), label.colour, "grey")
        pen.text((left + 20, top + 1), _shortened(label.name), "black", font)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        sheet.save(path, "PNG", compress_level=1)
    except OSError as error:
        raise ThriftsegError(f"{path}: can't be written: {error.strerror}") from error


def _chosen(survey: Survey) -> list[Surveyed]:
    """The best example of each class, rarest first, then images from all over the set."""
    items, totals = survey.labelled, np.array(survey.class_pixels)
    pixels = np.array([item.class_pixels for item in items])
    examples = [int(pixels[:, label].argmax()) for label in np.argsort(totals) if totals[label]]
    spread = np.linspace(0, len(items) - 1, _MOST_TILES).astype(int).tolist()
    return [items[number] for number in sorted(list(dict.fromkeys(examples + spread))[:_MOST_TILES])]


def _tile(item: Surveyed, survey: Survey) -> Image.Image:
    assert item.sample.mask
    image = read_image(item.sample.image, survey.value_ranges, survey.bands)
    return sheet_tile(image, item.sample.mask(), survey.catalog.classes)


def sheet_tile(image: Pixels, mask: Pixels, classes: list[LabelClass]) -> Image.Image:
    shrink = _TILE / max(mask.shape)
    size = max(1, round(mask.shape[1] * shrink)), max(1, round(mask.shape[0] * shrink))
    small = Image.fromarray(visible(image)).resize(size, Image.Resampling.BOX)
    labels = Image.fromarray(mask).resize(size, Image.Resampling.NEAREST)
    return Image.fromarray(overlay(np.asarray(small), np.asarray(labels), classes))


def _shortened(text: str) -> str:
    text = " ".join(text.encode(errors="replace").decode().split())
    return text if len(text) <= 36 else f"{text[:22]}...{text[-11:]}"
