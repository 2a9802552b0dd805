"""TIFF files, of any depth and layout, whole or by rows. The only module that reads them."""

import io
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from thriftseg.errors import ThriftsegError

MOST_BANDS = 64
NODATA_TAG, _ORIENTATION_TAG = 42113, 274
_PLACE_TAGS = 33922, 34264, 50844
"""Tie points, a transformation, and rational polynomials: any one puts an image on the map."""
_GEOGRAPHY_TAGS = *_PLACE_TAGS, 33550, 34735, 34736, 34737
_MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_PAGE_NAME = re.compile(r"(.*)\[page (\d+)\]", re.DOTALL)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it warns of odd metadata, which does the pixels no harm


def pages_of(file: Path) -> list[Path]:
    """A name for each page of a stack, such as `cells[page 2].tif`. Any other file is its own only page."""
    with suppress(Exception):  # reading it will say what is wrong
        if file.suffix.lower() in (".tif", ".tiff") and (count := len(_frames_of(file))) > 1:
            return [file.with_stem(f"{file.stem}[page {number}]") for number in range(1, count + 1)]
    return [file]


def file_and_page(path: Path) -> tuple[Path, int | None]:
    if (match := _PAGE_NAME.fullmatch(path.stem)) and not path.exists():
        return path.with_stem(match[1]), int(match[2]) - 1
    return path, None


def is_tiff(path: Path | str, content: bytes | None = None) -> bool:
    if content is not None:
        return content[:4] in _MAGIC
    with suppress(OSError), file_and_page(Path(path))[0].open("rb") as file:
        return file.read(4) in _MAGIC
    return False


@contextmanager
def open_tiff(path: Path | str, content: bytes | None = None) -> Iterator["Tiff"]:
    """Whatever goes wrong in opening it becomes an error that names it."""
    file, page = file_and_page(Path(path)) if content is None else (None, None)
    with _naming_faults(path):
        opened = tifffile.TiffFile(file or io.BytesIO(content or b""))
    with opened:
        with _naming_faults(path):
            frames = _frames_of(file) if file and opened.pages.is_multipage else _frames(opened)
            if page is None and len(frames) > 1:
                raise ThriftsegError(f"{path}: has {len(frames)} pages, where one image is needed")
            tiff = Tiff(path, opened, frames[page or 0])
        yield tiff


@contextmanager
def _naming_faults(path: Path | str) -> Iterator[None]:
    try:
        yield
    except ThriftsegError:
        raise
    except MemoryError as error:
        raise ThriftsegError(f"{path}: there is not enough memory to decode it") from error
    except Exception as error:  # tifffile's and its codecs' errors share no base class
        raise ThriftsegError(f"{path}: {getattr(error, 'strerror', None) or f'damaged TIFF ({error})'}") from error


def _frames_of(file: Path) -> list[list[int]]:
    facts = file.stat()
    return _kept_frames(file, facts.st_size, facts.st_mtime_ns)


@lru_cache(16)
def _kept_frames(file: Path, *version: int) -> list[list[int]]:
    with tifffile.TiffFile(file) as opened:
        return _frames(opened)


def _frames(file: Any) -> list[list[int]]:
    """The pages that make up each image: several if ImageJ or OME calls them channels. Previews are left out."""
    if not file.pages.is_multipage:
        return [[0]]
    frames = []
    for series in file.series[: 1 if file.is_svs or file.is_ndpi else None]:
        if (page := series.keyframe).is_reduced or page.is_mask:
            continue
        if series.kind == "shaped" and series.ndim == 3 and page.ndim == 2 and series.shape[2] <= 16 < series.shape[0]:
            return [[]]  # a (height, width, bands) array, of which tifffile made a page for each row
        outer = series.shape[: series.ndim - page.ndim]
        grid, axis = np.array([each.index for each in series.pages]).reshape(outer), series.axes[: len(outer)].find("C")
        frames += (np.moveaxis(grid, axis, -1).reshape(-1, outer[axis]) if axis >= 0 else grid.reshape(-1, 1)).tolist()
    return frames or [[0]]


class Tiff:
    """One image. Its sides and rows are as stored, before any `orientation`."""

    def __init__(self, path: Path | str, file: Any, pages: list[int]) -> None:
        self._path, self._file, self._pages = path, file, [file.pages[number].aspage() for number in pages]
        self._page = page = self._pages[0] if pages else file.pages.first
        own = page.imagelength, page.imagewidth, page.samplesperpixel * len(pages)
        self.height, self.width, self.channels = own if pages else file.series[0].shape
        if self.channels > MOST_BANDS:
            raise ThriftsegError(f"{path}: has {self.channels} bands, and the limit is {MOST_BANDS}")
        if page.imagedepth > 1 or page.dtype is None or page.dtype.kind == "c":
            raise ThriftsegError(f"{path}: holds a volume or complex numbers, which can't be read")
        ends = (np.add(each.dataoffsets, each.databytecounts).max() for each in self._pages)
        if max(ends, default=0) > file.filehandle.size:
            raise ThriftsegError(f"{path}: damaged TIFF (it is cut short)")
        orientation, nodata = page.tags.valueof(_ORIENTATION_TAG, 1), page.tags.valueof(NODATA_TAG)
        self.orientation: int = int(orientation) if orientation in range(1, 9) else 1
        self.nodata = float(str(nodata).replace(",", ".")) if nodata else None
        self.has_alpha = bool({EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples[-1:]))
        self.has_alpha |= page.photometric == PHOTOMETRIC.RGB and self.channels == 4 and not page.extrasamples
        self.lossy: bool = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        self.description: str = page.description
        is_placed = self.orientation == 1 and any(code in page.tags for code in _PLACE_TAGS)
        self.geography = [
            (tag.code, tag.dtype, tag.count, tag.value, True)
            for tag in page.tags
            if tag.code in _GEOGRAPHY_TAGS and is_placed
        ]
        """As tifffile writes tags. Copying them keeps whatever coordinate system they describe."""

    @property
    def palette(self) -> NDArray[np.uint8] | None:
        """(entries, 3)"""
        if self._page.photometric != PHOTOMETRIC.PALETTE or (colours := self._page.colormap) is None:
            return None
        return (colours.T >> (8 if colours.max() > 255 else 0)).astype(np.uint8)

    def stored(self, top: int = 0, bottom: int | None = None) -> NDArray:
        """(rows, width, channels) numbers. Only the strips or tiles that hold those rows are decoded."""
        with _naming_faults(self._path):
            if not self._pages:
                return self._file.series[0].asarray()[top:bottom]
            planes = [plane for page in self._pages for plane in self._rows(page, top, bottom or self.height)]
        values = planes[0] if len(planes) == 1 else np.concatenate(planes, 2)
        return values.astype(values.dtype.newbyteorder("="), copy=False)

    def shown(self, top: int = 0, bottom: int | None = None) -> NDArray:
        """As a viewer has them: palettes, inks and fewer than 8 bits become 8-bit RGB or grey, and white is high."""
        values, photometric, bits = self.stored(top, bottom), self._page.photometric, self._page.bitspersample
        if (palette := self.palette) is not None:
            return palette[values[..., 0].astype(np.intp)]
        if isinstance(bits, int) and bits < 8:
            values = values.astype(np.uint8) * np.uint8(255 // (2**bits - 1))
        if photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            return (2 ** max(bits, 8) - 1) - values
        is_inks = photometric == PHOTOMETRIC.SEPARATED and values.shape[2] == 4
        if values.dtype == np.uint8 and (is_inks or (photometric == PHOTOMETRIC.YCBCR and not self.lossy)):
            picture = Image.frombytes("CMYK" if is_inks else "YCbCr", values.shape[1::-1], values.tobytes())
            return np.array(picture.convert("RGB"))
        return values.astype(np.int32) if values.dtype in (np.int8, np.int16) else values

    def _rows(self, page: Any, top: int, bottom: int) -> NDArray:
        """(planes, rows, width, samples)"""
        planes, _, height, width, samples = page.shaped
        if (top, bottom) == (0, height):
            return page.asarray(squeeze=False, maxworkers=1)[:, 0]
        handle, rows = self._file.filehandle, np.zeros((planes, bottom - top, width, samples), page.dtype)
        if page.is_contiguous and page.predictor == page.fillorder == 1:  # its one strip may be all of the file
            for plane in range(planes):
                handle.seek(page.dataoffsets[0] + (plane * height + top) * rows[0, 0].nbytes)
                handle.read_array(self._file.byteorder + page.dtype.char, out=rows[plane])
            return rows
        length = page.tilelength or page.rowsperstrip
        grid = np.arange(len(page.dataoffsets)).reshape(planes, math.ceil(height / length), -1)
        for number in grid[:, top // length : math.ceil(bottom / length)].ravel().tolist():
            handle.seek(page.dataoffsets[number])
            data = handle.read(page.databytecounts[number]) or None
            part, (plane, _, down, across, _), _ = page.decode(data, number, jpegtables=page.jpegtables)
            first, last = max(top, down), min(bottom, down + length)
            target = rows[plane, first - top : last - top, across : across + (page.tilewidth or width)]
            target[:] = page.nodata if part is None else part[0, first - down : last - down, : target.shape[1]]
        return rows
