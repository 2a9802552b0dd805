"""Mask files, read into the values that they store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thriftseg.data.catalog import Pixels
from thriftseg.data.images import open_image, pending_orientation, turn_upright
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


@dataclass(frozen=True)
class StoredMask:
    pixels: NDArray
    """Palette indices, grey levels or packed colours; `codes` says what a value stands for."""
    kind: Literal["palette", "grey", "colour"]
    palette: NDArray | None
    lossy: bool
    turned: bool
    """The file has an EXIF orientation of its own, which is applied."""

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


def read_stored_mask(path: Path) -> StoredMask:
    with open_image(path) as image:
        orientation, palette = pending_orientation(image), None
        kind: Literal["palette", "grey", "colour"] = "grey"
        if image.mode == "P":
            kind, pixels, palette = "palette", np.asarray(image), _packed_palette(image)
        elif image.mode in ("1", "L"):
            pixels = np.asarray(image.convert("L") if image.mode == "1" else image)
        elif image.mode.startswith(("I", "F")):
            pixels = _whole_numbers(np.asarray(image), path)
        else:
            kind, pixels = "colour", np.asarray(image.convert("RGBA")).view("<u4")[..., 0]
        return StoredMask(turn_upright(pixels, orientation), kind, palette, image.format == "JPEG", orientation > 1)


def _packed_palette(image: Image.Image) -> NDArray:
    palette = np.full((256, 4), 255, np.uint8)
    colours = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
    palette[: len(colours), :3] = colours
    clear = image.info.get("transparency", b"")
    alphas = [255] * clear + [0] if isinstance(clear, int) else list(clear)
    palette[: len(alphas), 3] = alphas
    return palette.view("<u4").ravel()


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
