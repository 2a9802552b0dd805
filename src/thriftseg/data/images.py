"""Image files as they really are, read upright into 8-bit bands."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from thriftseg.data.bands import channels_of, chosen_bands, require_bands
from thriftseg.data.bit_depth import to_eight_bits
from thriftseg.data.catalog import Pixels
from thriftseg.data.tiff import Tiff, is_tiff, open_tiff
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Bands, ValueRanges

MAX_PIXELS = 250_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".avif", ".heic", ".heif"}
)
IMAGE_KINDS = "JPEG, PNG, TIFF, BMP, WebP, GIF, AVIF or HEIC"
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "AVIF", "HEIF")
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; cut it into tiles"
_LITTER = frozenset({"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"})

Image.MAX_IMAGE_PIXELS = MAX_PIXELS
pillow_heif.register_heif_opener()
# Pillow warns of damaged metadata, which does the pixels no harm. `catch_warnings` would not be safe in threads.
warnings.filterwarnings("ignore", module=r"PIL\.")


class Stored(NamedTuple):
    values: NDArray
    """(H, W, channels), upright, at the file's own depth."""
    has_alpha: bool = False
    nodata: float | None = None
    georeferenced: bool = False

    def chosen(self, bands: Bands | None = None) -> NDArray:
        """Without `bands`, all of its own."""
        if bands:
            require_bands(self.values, self.has_alpha, bands)
        bands = bands or Bands(stored=channels_of(self.values, self.has_alpha).bands)
        return chosen_bands(self.values, self.has_alpha, bands)


@contextmanager
def open_image(path: Path | str, content: bytes | None = None) -> Iterator[Image.Image]:
    """Any but a TIFF, with only its header read. Whatever goes wrong in decoding it becomes an error that names it."""
    try:
        with Image.open(path if content is None else io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ThriftsegError(f"{path}: {_TOO_LARGE}") from error
    except MemoryError as error:
        raise ThriftsegError(f"{path}: there is not enough memory to decode it") from error
    except UnidentifiedImageError as error:
        raise ThriftsegError(f"{path}: not a readable {IMAGE_KINDS} image") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise ThriftsegError(f"{path}: {getattr(error, 'strerror', None) or f'damaged image ({error})'}") from error


def pending_orientation(image: Image.Image) -> int:
    """The EXIF orientation (1-8) that is left for us to apply: Pillow turns a TIFF that a caller has opened."""
    if image.format == "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in range(5, 9):
        image.filename = ""  # type: ignore[attr-defined]  # it garbles a turned file that it maps into memory by name
    if image.format == "TIFF" or "exif" not in image.info:
        return 1
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, OSError):
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def turn_upright(pixels: NDArray, orientation: int) -> NDArray:
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


@contextmanager
def open_whole_tiff(path: Path | str, content: bytes | None = None) -> Iterator[Tiff]:
    """One that is small enough to be read at once."""
    with open_tiff(path, content) as tiff:
        if tiff.height * tiff.width > MAX_PIXELS:
            raise ThriftsegError(f"{path}: {_TOO_LARGE}")
        yield tiff


def stored_size(path: Path) -> tuple[tuple[int, int], int]:
    """(height, width) before it is turned upright, and its orientation; from the header."""
    if is_tiff(path):
        with open_tiff(path) as tiff:
            return (tiff.height, tiff.width), tiff.orientation
    with open_image(path) as image:
        return (image.height, image.width), pending_orientation(image)


def image_size(path: Path) -> tuple[int, int]:
    (height, width), orientation = stored_size(path)
    return (width, height) if orientation >= 5 else (height, width)


def read_image(path: Path, ranges: ValueRanges | None = None, bands: Bands | None = None) -> Pixels:
    """(H, W, bands), where grey is three."""
    stored = read_stored(path)
    try:
        return to_eight_bits(stored.chosen(bands), ranges or ValueRanges(), stored.nodata)
    except ThriftsegError as error:
        raise ThriftsegError(f"{path}: {error}") from error


def read_stored(path: Path | str, content: bytes | None = None) -> Stored:
    if is_tiff(path, content):
        with open_whole_tiff(path, content) as tiff:
            values = turn_upright(tiff.shown(), tiff.orientation)
            return Stored(values, tiff.has_alpha and values.shape[2] > 1, tiff.nodata, bool(tiff.geography))
    with open_image(path, content) as image:
        return stored_in(image)


def stored_in(image: Image.Image) -> Stored:
    orientation, mode = pending_orientation(image), "RGBA" if image.mode.upper() in ("RGBA", "LA") else "RGB"
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)[..., None]
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    elif _has_deep_colour(image):
        values = _deep_colour(image)
    else:
        values = np.array(image if image.mode == mode else image.convert(mode))
    return Stored(turn_upright(values, orientation), values.shape[2] == 4)


def _has_deep_colour(image: Image.Image) -> bool:
    """Known only until Pillow has decoded the file."""
    tiles = getattr(image, "tile", None)
    return bool(tiles and image.format in ("PNG", "TIFF") and image.mode != "CMYK" and ";16" in str(tiles[0].args))


def _deep_colour(image: Any) -> NDArray:
    """Pillow would keep only each value's high byte, which leaves 12-bit colour almost black."""
    import cv2

    image.fp.seek(0)
    values = cv2.imdecode(np.frombuffer(image.fp.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.ndim != 3:
        raise ValueError("its 16-bit colours can't be decoded")
    return values[..., [2, 1, 0, 3][: values.shape[2]]]


def list_files(folder: Path) -> list[Path]:
    """Every file under a folder, sorted, without hidden files and what operating systems leave behind."""
    files: list[str] = []
    visited: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_refuse_unreadable):
        real = Path(parent).resolve()
        if str(real) in visited:
            folders.clear()
            continue
        visited.add(str(real))
        folders[:] = sorted(name for name in folders if not is_litter(name) and not _leads_up(Path(parent, name), real))
        files += (f"{parent}{os.sep}{name}" for name in names if not is_litter(name))
    return [Path(file) for file in sorted(files)]


def _leads_up(child: Path, real_parent: Path) -> bool:
    return child.is_symlink() and real_parent.is_relative_to(child.resolve())


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def _refuse_unreadable(error: OSError) -> None:
    raise ThriftsegError(f"{error.filename}: {error.strerror}") from error
