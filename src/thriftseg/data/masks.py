"""Mask files, read into the values that they store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thriftseg.data.catalog import Pixels
from thriftseg.data.images import open_image, open_whole_tiff, pending_orientation, turn_upright
from thriftseg.data.tiff import Tiff, is_tiff
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID, Colour


def read_index_mask(path: Path) -> Pixels:
    """(H, W) from a palette or grey file whose values already are class numbers and VOID."""
    with open_image(path) as image:
        if image.mode not in ("P", "L"):
            raise ThriftsegError(f"{path}: should be a palette or 8-bit grey mask of class numbers, not {image.mode}")
        orientation = pending_orientation(image)
        return turn_upright(np.array(image), orientation)


def runs_of(mask: NDArray) -> tuple[NDArray, NDArray]:
    """The value and length of each unbroken stretch, in reading order. Masks have far fewer runs than pixels."""
    flat = mask.ravel()
    bounds = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    return flat[bounds[:-1]], np.diff(bounds)


def is_sparse(mask: Pixels, labelled_pixels: int) -> bool:
    """Whether the labels are islands in the void, as scribbles and clicks are, and so show no class's outline.

    A full mask may be mostly void too, as at the edge of a map. Its classes then meet each other or the image's border.
    """
    if 2 * labelled_pixels >= mask.size:
        return False
    void = mask == VOID
    with_void = np.count_nonzero(void[1:] != void[:-1]) + np.count_nonzero(void[:, 1:] != void[:, :-1])
    edges = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    with_border = np.count_nonzero(~void[[0, -1]]) + np.count_nonzero(~void[:, [0, -1]])
    return bool(with_void >= 0.8 * (edges + with_border))


COLOURED = 1 << 24
"""Added to 0xRRGGBB to tell a colour's code from a grey level's. Grey colours are coded as their level."""
WHITE_16 = 65535
_DARKEST_COLOUR = 64
"""In one channel alone, lower values are class numbers rather than a colour that anyone could see."""
_OPAQUE = np.uint32(0xFF000000)


@dataclass(frozen=True)
class StoredMask:
    pixels: NDArray
    """Palette indices, grey levels or packed colours; `codes` says what a value stands for."""
    kind: Literal["palette", "grey", "colour"]
    palette: NDArray | None
    lossy: bool
    turned: bool
    """The file has an EXIF orientation of its own, which is applied."""
    nodata: int | None = None
    """The stored value that the file marks as no data."""

    def codes(self, values: NDArray) -> NDArray:
        if self.kind == "grey":
            return values.astype(np.int64)
        packed = values if self.palette is None else self.palette[values]
        red, green, blue, alpha = (packed.astype(np.int64) >> shift & 255 for shift in (0, 8, 16, 24))
        codes = np.where((red == green) & (green == blue), red, COLOURED | red << 16 | green << 8 | blue)
        clear = alpha < 128
        if clear.any() and not clear.all():
            # Paint on a transparent layer. Black paint must not pass for the background.
            return np.where(clear, 0, codes if codes[~clear].any() else 255)
        return codes if alpha.any() or len(np.unique(codes)) > 1 else np.zeros_like(codes)

    def blank(self, values: NDArray, counts: NDArray) -> NDArray:
        """Which of its distinct values nothing was drawn on: the clear ones, or a field of 0 or of white paper."""
        codes = self.codes(values)
        if self.kind != "grey":
            clear = (values if self.palette is None else self.palette[values]) >> 31 == 0
            if clear.any() and not clear.all():
                return clear
        is_paper = self.kind == "colour" and codes.max() >= COLOURED and codes[counts.argmax()] == VOID
        return codes == VOID if is_paper else (values if self.kind == "palette" else codes) == 0

    def paint_codes(self, values: NDArray) -> NDArray:
        """Of what is not blank. Black paint is black here."""
        return self.codes(values | _OPAQUE if self.kind == "colour" else values)


def read_stored_mask(path: Path) -> StoredMask:
    palette = nodata = None
    if is_tiff(path):
        with open_whole_tiff(path) as tiff:
            orientation, lossy, (pixels, nodata) = tiff.orientation, tiff.lossy, _tiff_values(tiff, path)
            if (colours := tiff.palette) is not None:
                palette = _packed(np.pad(colours, ((0, max(256 - len(colours), 0)), (0, 0))))
    else:
        with open_image(path) as image:
            orientation, lossy = pending_orientation(image), image.format == "JPEG"
            if image.mode in ("P", "1", "L"):
                pixels = np.asarray(image.convert("L") if image.mode == "1" else image)
                palette = _packed_palette(image) if image.mode == "P" else None
            elif image.mode.startswith(("I", "F")):
                pixels = _whole_numbers(np.asarray(image), path)
            else:
                pixels = _packed(np.asarray(image.convert("RGBA")))
    if pixels.dtype == np.uint32 and not lossy:
        pixels = _without_photo(pixels)
    kind: Literal["palette", "grey", "colour"] = "colour" if pixels.dtype == np.uint32 else "grey"
    kind = kind if palette is None else "palette"
    return StoredMask(turn_upright(pixels, orientation), kind, palette, lossy, orientation > 1, nodata)


def _tiff_values(tiff: Tiff, path: Path) -> tuple[NDArray, int | None]:
    """As stored, whichever end is shown as white; and the value that means no data."""
    values, nodata = tiff.stored(), tiff.nodata
    if values.dtype == np.uint8 and values.shape[2] in (3, 4):
        return _packed(values), None
    if (values[..., : values.shape[2] - tiff.has_alpha] != values[..., :1]).any() and values.shape[2] > 1:
        raise ThriftsegError(f"{path}: has {values.shape[2]} bands, where a mask has one or is an 8-bit colour image")
    if (values := values[..., 0]).dtype == bool:
        return values.astype(np.uint8) * np.uint8(255), None
    if nodata is not None and not 0 <= nodata <= WHITE_16:
        values, nodata = np.where((values == nodata) | (values != values), WHITE_16, values.astype(float)), WHITE_16
    return values if values.dtype == np.uint8 else _whole_numbers(values, path), None if nodata is None else int(nodata)


def _packed(colours: NDArray) -> NDArray:
    """RGB or RGBA bytes as one number each."""
    if colours.shape[-1] == 3:
        colours = np.concatenate([colours, np.full_like(colours[..., :1], 255)], -1)
    return np.ascontiguousarray(colours).view("<u4")[..., 0]


def flat_share(pixels: NDArray, where: NDArray | None = None) -> float:
    """Of the pixels, those that equal the next in their row. It is near 1 in a mask, and near 0 in a photo."""
    same = pixels[:, 1:] == pixels[:, :-1]
    same = same if where is None else same[where[:, 1:] & where[:, :-1]]
    return np.count_nonzero(same) / same.size if same.size else 1.0


def _without_photo(pixels: NDArray) -> NDArray:
    """What a colour file means if it is a cut-out, paint on the photo, or class numbers in one channel."""
    red, green, blue, alpha = np.moveaxis(pixels.view(np.uint8).reshape(*pixels.shape, 4), 2, 0)
    values = np.unique(runs_of(pixels[:: len(pixels) // 256 + 1] | _OPAQUE)[0])
    if len(values) > _DARKEST_COLOUR:
        opaque = alpha >= 128
        if not opaque.all():
            is_photo = flat_share(pixels | _OPAQUE, opaque if opaque.any() else None) < 0.5
            return opaque.astype(np.uint8) * np.uint8(255) if is_photo else pixels
        coloured = (red != green) | (green != blue)
        pure = coloured & np.logical_and.reduce([(channel == 0) | (channel == 255) for channel in (red, green, blue)])
        for paint in (coloured, pure):
            if paint.any() and flat_share(pixels, paint) > 0.9 and flat_share(pixels, ~paint) < 0.7:
                return np.where(paint, pixels, _OPAQUE)
    levels = values.view(np.uint8).reshape(-1, 4)[:, :3]
    if levels.any(0).sum() <= 1 and levels[levels < 255].max(initial=0) < _DARKEST_COLOUR and alpha.all():
        used = [channel for channel in (red, green, blue) if channel.any()]
        if len(used) == 1 and 0 < used[0][used[0] < 255].max(initial=0) < _DARKEST_COLOUR:
            return np.ascontiguousarray(used[0])
    return pixels


def _packed_palette(image: Image.Image) -> NDArray:
    palette = np.full((256, 4), 255, np.uint8)
    colours = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
    palette[: len(colours), :3] = colours
    clear = image.info.get("transparency", b"")
    alphas = [255] * clear + [0] if isinstance(clear, int) else list(clear)
    palette[: len(alphas), 3] = alphas
    return _packed(palette)


def _whole_numbers(values: NDArray, path: Path) -> NDArray:
    if not -1 <= values.min() <= values.max() <= WHITE_16 or (values.dtype.kind == "f" and (values % 1).any()):
        raise ThriftsegError(f"{path}: a mask's values should be whole numbers from 0 to {WHITE_16}")
    return values.astype(np.int32).astype(np.uint16)  # -1, which means ignore, wraps to white


def code_of(colour: Colour) -> int:
    red, green, blue = colour
    return red if red == green == blue else COLOURED | red << 16 | green << 8 | blue


def colour_of(code: int) -> Colour:
    if code < COLOURED:
        level = code if code < 256 else code >> 8
        return level, level, level
    return code >> 16 & 255, code >> 8 & 255, code & 255


def describe_code(code: int) -> str:
    return str(colour_of(code) if code >= COLOURED else code)
