"""Image files as they really are, read into upright 8-bit RGB."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from thriftseg.data.bit_depth import to_eight_bits
from thriftseg.data.catalog import Pixels
from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import ValueRanges

MAX_PIXELS = 250_000_000
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif"})
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
_LITTER = frozenset({"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"})

Image.MAX_IMAGE_PIXELS = MAX_PIXELS
# Pillow warns of damaged metadata, which does the pixels no harm. `catch_warnings` would not be safe in threads.
warnings.filterwarnings("ignore", module=r"PIL\.")


@contextmanager
def open_image(path: Path | str, content: bytes | None = None) -> Iterator[Image.Image]:
    """The file with only its header read. Whatever goes wrong in decoding it becomes an error that names it."""
    try:
        with Image.open(path if content is None else io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        limit = f"{MAX_PIXELS // 10**6} megapixels"
        raise ThriftsegError(f"{path}: larger than the limit of {limit}; cut it into tiles") from error
    except MemoryError as error:
        raise ThriftsegError(f"{path}: there is not enough memory to decode it") from error
    except UnidentifiedImageError as error:
        raise ThriftsegError(f"{path}: not a readable JPEG, PNG, TIFF, BMP, WebP or GIF image") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise ThriftsegError(f"{path}: {getattr(error, 'strerror', None) or f'damaged image ({error})'}") from error


def pending_orientation(image: Image.Image) -> int:
    """The EXIF orientation (1-8) that is left for us to apply: Pillow turns a TIFF by itself."""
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


def image_size(path: Path) -> tuple[int, int]:
    """(height, width) of the upright image, from the header."""
    with open_image(path) as image:
        return (image.width, image.height) if pending_orientation(image) >= 5 else (image.height, image.width)


def read_image(path: Path, ranges: ValueRanges | None = None) -> Pixels:
    """(H, W, 3) upright RGB."""
    return to_eight_bits(read_values(path), ranges or ValueRanges())


def read_values(path: Path) -> NDArray:
    with open_image(path) as image:
        return upright_values(image)


def upright_values(image: Image.Image) -> NDArray:
    """(H, W, 3) uint8 RGB, or (H, W, 1 or 3) at the image's own greater depth. Transparency is dropped."""
    orientation = pending_orientation(image)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)[..., None]
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    elif _has_deep_colour(image):
        values = _deep_colour(image)
    else:
        values = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    return turn_upright(values, orientation)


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
    return values[..., 2::-1]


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
        folders[:] = sorted(
            name for name in folders if not _is_litter(name) and not _leads_up(Path(parent, name), real)
        )
        files += (f"{parent}{os.sep}{name}" for name in names if not _is_litter(name))
    return [Path(file) for file in sorted(files)]


def _leads_up(child: Path, real_parent: Path) -> bool:
    return child.is_symlink() and real_parent.is_relative_to(child.resolve())


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def _refuse_unreadable(error: OSError) -> None:
    raise ThriftsegError(f"{error.filename}: {error.strerror}") from error
