"""Which files `predict` reads, and the names and content of those that it writes."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image, PngImagePlugin

from thriftseg.data.catalog import Pixels
from thriftseg.data.images import IMAGE_SUFFIXES, list_files, open_image
from thriftseg.data.overlay import overlay
from thriftseg.data.tiff import is_tiff, pages_of
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import LabelClass, palette
from thriftseg.inference.geotiff import geotiff_facts
from thriftseg.runtime.files import replacing
from thriftseg.runtime.phrases import fold

MARK = "Predicted by thriftseg"
"""In each file's metadata. Only a file that has it is ever replaced."""
JPEG_LONGEST_SIDE = 65_500
OVERLAY_PIXELS = 32_000_000
"""An overlay is for looking at, and a larger one would need more memory than the prediction."""


def mask_path(out: Path, name: str) -> Path:
    return out / f"{name}.png"


def geotiff_path(out: Path, name: str) -> Path:
    return out / f"{name}.tif"


def overlay_path(out: Path, name: str) -> Path:
    return out / "overlays" / f"{name}.jpg"


def is_prediction(path: Path) -> bool:
    if is_tiff(path):
        return geotiff_facts(path).get("comment") == MARK
    try:
        with open_image(path) as image:
            return image.info.get("comment") in (MARK, MARK.encode())
    except ThriftsegError:
        return False


def find_images(inputs: list[Path], out: Path) -> list[Path]:
    """Each file once. Folders give their images at any depth, but not those that an earlier run left in `out`."""
    found: dict[str, Path] = {}
    real_out = out.resolve()
    for given in inputs:
        searched = given.is_dir()
        for path in list_files(given) if searched else [given]:
            # Links to one file under different names each get their mask.
            place = Path(os.path.realpath(path.parent), path.name)
            if searched and (
                path.suffix.lower() not in IMAGE_SUFFIXES or (place.is_relative_to(real_out) and is_prediction(path))
            ):
                continue
            found.setdefault(str(place), path)
    return [page for path in found.values() for page in pages_of(path)]


def choose_names(images: list[Path], out: Path, *, overlays: bool, geotiffs: Container[Path] = ()) -> list[str]:
    """Each image's stem, or a longer name where that is shared or would replace a file that is not a prediction."""
    inputs = {os.path.realpath(path) for path in images}
    claims = Counter(fold(name) for path in images for name in set(_own_names(path)))
    taken: set[str] = set()

    def is_free(path: Path, name: str) -> bool:
        targets = [mask_path(out, name), *[overlay_path(out, name)] * overlays]
        targets += [geotiff_path(out, name)] * (path in geotiffs)
        return fold(name) not in taken and all(
            os.path.realpath(target) not in inputs and (not os.path.lexists(target) or is_prediction(target))
            for target in targets
        )

    names = []
    numbers: dict[str, Iterator[int]] = {}
    for path in images:
        own = (name for name in _own_names(path) if claims[fold(name)] == 1)
        numbered = (f"{path.stem}-{number}" for number in numbers.setdefault(fold(path.stem), itertools.count(1)))
        candidates = itertools.chain(own, (name for name in numbered if fold(name) not in claims))
        names.append(next(name for name in candidates if is_free(path, name)))
        taken.add(fold(names[-1]))
    return names


def _own_names(path: Path) -> list[str]:
    folders = Path(os.path.normpath(path.absolute())).parts[1:-1]
    return [path.stem, path.name, *("_".join((*folders[-depth:], path.stem)) for depth in (1, 2, 3))]


def earlier_result(path: Path, source: str) -> tuple[tuple[int, int], float, list[int]] | None:
    """The size, the confidence and the pixels of each class, if the mask was made from that `source`."""
    if (facts := geotiff_facts(path) if is_tiff(path) else {}).get("source") == source:
        return facts["size"], facts["confidence"], facts["class_pixels"]
    with suppress(ThriftsegError), open_image(path) as mask:
        if mask.info.get("source") == source:
            return (mask.height, mask.width), float(mask.info["confidence"]), mask.histogram()
    return None


def write_mask(path: Path, mask: Pixels, classes: list[LabelClass], source: str, confidence: float) -> list[int]:
    """Returns each class's number of pixels."""
    picture = Image.fromarray(mask)
    picture.putpalette(palette(classes))
    metadata = PngImagePlugin.PngInfo()
    for name, text in {"comment": MARK, "source": source, "confidence": repr(confidence)}.items():
        metadata.add_text(name, text)
    with replacing(path) as file:
        picture.save(file, "PNG", pnginfo=metadata, compress_level=3)
    return picture.histogram()[: len(classes)]


def overlay_step(height: int, width: int) -> int:
    return math.ceil(max(max(height, width) / JPEG_LONGEST_SIDE, math.sqrt(height * width / OVERLAY_PIXELS)))


def write_overlay(path: Path, image: Pixels, mask: Pixels, classes: list[LabelClass]) -> None:
    step = overlay_step(*mask.shape)
    picture = Image.fromarray(overlay(image[::step, ::step], mask[::step, ::step], classes))
    with replacing(path) as file:
        picture.save(file, "JPEG", quality=90, comment=MARK)
