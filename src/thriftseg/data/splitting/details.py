"""The fine detail of a thumbnail, and how well two images' details match once one is laid over the other."""

from contextlib import suppress
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

SIDE, HALF = 64, 32
TURNS = 8
"""A turn is a number: 1 mirrors, 2 transposes, 4 turns by half. Up to a half turn, exclusive or composes them."""
WINDOW = np.outer(*[np.sin(np.pi * (np.arange(HALF, dtype=np.float32) + 0.5) / HALF)] * 2)

_NOISE = 0.3
"""Grey levels of detail that rounding and compression make on their own."""
_STRONG = 1.2
"""Grey levels of detail that a coarse compression of a plain surface stays under."""
_CELLS = 16
_FAINT_GRADIENT = 0.15
_REACH, _ZOOMS = 4, (1, 0.93, 1.07)
_ROUGHLY_ALIKE = 0.3
_INSIDE = np.pad(np.ones((SIDE - 4, SIDE - 4), np.float32), 2)
_ALL = np.ones((HALF, HALF), np.uint8)
_LEAST_EVIDENCE = 20
"""About as many pixels of detail. With fewer, as in a flat image, no score is high."""


def turned(pixels: NDArray, turn: int) -> NDArray:
    pixels = (pixels.T if turn & 2 else pixels)[:, :: -1 if turn & 1 else 1]
    return np.ascontiguousarray(pixels[::-1, ::-1] if turn & 4 else pixels)


def blur(pixels: NDArray, sigma: float) -> NDArray:
    size = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(pixels, (size, size), sigma, borderType=cv2.BORDER_REFLECT)


def even_contrast(band: NDArray) -> NDArray:
    """A faint vein then counts like a hard edge."""
    return band / np.sqrt(blur(band * band, 2) + _NOISE**2)


def pack(thumbnail: NDArray, short_side: int) -> bytes:
    """The side of the image, the strength of its detail on a grid of cells, and four bits for each pixel of it."""
    band = blur(thumbnail, 0.7) - blur(thumbnail, 1.6)
    power = cv2.resize(band * band, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA) ** 2
    strength = (255 * power / (power + _STRONG**4)).astype(np.uint8)
    levels = (even_contrast(band) * 3 + 7.5).clip(0, 14).astype(np.uint8)
    return bytes([min(short_side, 255)]) + strength.tobytes() + (levels[:HALF] << 4 | levels[HALF:]).tobytes()


class Match:
    """The gradients of two details that lie over each other, and the strength of the stronger, from 0 to 1."""

    def __init__(self, one: NDArray, other: NDArray, overlap: NDArray, strength: NDArray) -> None:
        self.strength = strength
        self._terms = np.stack([(a * b).sum(axis=0) * overlap for a, b in ((one, other), (one, one), (other, other))])
        self.score = self.correlation(_INSIDE)

    def correlation(self, weights: NDArray) -> float:
        product, one, other = (self._terms * weights).sum(axis=(1, 2))
        least = _LEAST_EVIDENCE * weights.mean()
        return float(product / np.sqrt((one + least) * (other + least)))

    def agreement(self) -> NDArray:
        """Where the two show the same."""
        product, one, other = self._terms
        return blur(product - 0.2 * (one + other), 2) > 0


class Detail:
    def __init__(self, packed: bytes, turn: int = 0) -> None:
        self._packed, self._turn, self._short_side = packed, turn, packed[0]
        levels = np.frombuffer(packed, np.uint8, offset=1 + _CELLS**2).reshape(HALF, SIDE)
        self._fine = (turned(np.concatenate([levels >> 4, levels & 15]), turn).astype(np.float32) - 7) / 3
        self.coarse = cv2.resize(blur(self._fine, 0.9), (HALF, HALF), interpolation=cv2.INTER_AREA)
        self._gradients: dict[float, NDArray] = {}

    @cached_property
    def _shifted(self) -> NDArray:
        """The coarse detail under each shift, as (down, right, pixel)."""
        padded = cv2.copyMakeBorder(self.coarse, _REACH, _REACH, _REACH, _REACH, cv2.BORDER_CONSTANT)
        return np.lib.stride_tricks.sliding_window_view(padded, (HALF, HALF)).reshape(2 * _REACH + 1, -1, HALF**2)

    @cached_property
    def _strength(self) -> NDArray:
        cells = np.frombuffer(self._packed, np.uint8, _CELLS**2, offset=1).reshape(_CELLS, _CELLS)
        return cv2.resize(turned(cells, self._turn) / np.float32(255), (SIDE, SIDE))

    def best_shifts(self, rows: NDArray, reach: int = _REACH) -> tuple[NDArray, NDArray]:
        """For each row of coarse pixels, its largest product with this detail, and that shift as (right, down)."""
        near = slice(_REACH - reach, _REACH + reach + 1)
        products = rows @ self._shifted[near, near].reshape(-1, HALF**2).T
        down, right = np.divmod(products.argmax(axis=1), 2 * reach + 1)
        return products.max(axis=1), np.stack([right, down], axis=1) - reach

    def best_match(self, other: "Detail") -> Match | None:
        """With the other or its half turn, under any small shift and zoom. None if not even the middles are alike."""
        window = WINDOW.ravel()
        rows = np.stack([_warped(other.coarse, _start(zoom), cv2.INTER_CUBIC).ravel() for zoom in _ZOOMS])
        rows = np.concatenate([rows, rows[:, ::-1]])
        products, shifts = self.best_shifts(rows * window)
        rough = products / np.sqrt((rows**2 @ window) * (self.coarse.ravel() ** 2 @ window) + 1e-6)
        best: Match | None = None
        # A symmetric frame or a fine texture can mislead the rough search, so its runners-up get a try.
        for n in np.argsort(-rough, kind="stable")[:3].tolist():
            if rough[n] < max(_ROUGHLY_ALIKE, 0.8 * rough.max()) or (best and best.score > 0.5):
                break
            half_turn, zoom = divmod(n, len(_ZOOMS))
            match = self.match(Detail(other._packed, other._turn ^ 4) if half_turn else other, shifts[n], _ZOOMS[zoom])
            if not best or match.score > best.score:
                best = match
        return best

    def match(self, other: "Detail", shift: NDArray, zoom: float = 1) -> Match:
        """Refines a shift and a zoom of the coarse details to an affine warp, and lays the other over this one."""
        warp = _start(zoom)
        warp[:, 2] -= zoom * shift
        with suppress(cv2.error):  # it may not converge on unrelated pictures
            stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.002
            warp = cv2.findTransformECC(self.coarse, other.coarse, warp.copy(), cv2.MOTION_AFFINE, stop, _ALL, 3)[1]
        warp[:, 2] = 2 * warp[:, 2] + (1 - warp[:, :2].sum(axis=1)) / 2
        # The finest detail of a small image is mostly compression noise, and is gone from a small copy.
        sigma = min(0.3 * (SIDE / min(self._short_side, other._short_side)) ** 2, 1.5)
        if sigma not in self._gradients:
            self._gradients[sigma] = _gradients(blur(self._fine, sigma))
        laid = _gradients(blur(_warped(other._fine, warp, cv2.INTER_CUBIC), sigma))
        overlap = _warped(_INSIDE, warp, cv2.INTER_NEAREST) * _INSIDE
        strength = np.maximum(self._strength, _warped(other._strength, warp, cv2.INTER_NEAREST))
        return Match(self._gradients[sigma], laid, overlap, strength)


def _start(zoom: float) -> NDArray:
    corner = (HALF - 1) / 2 * (1 - zoom)
    return np.array([[zoom, 0, corner], [0, zoom, corner]], np.float32)


def _warped(pixels: NDArray, warp: NDArray, interpolation: int) -> NDArray:
    return cv2.warpAffine(pixels, warp, pixels.shape, flags=cv2.WARP_INVERSE_MAP | interpolation)


def _gradients(detail: NDArray) -> NDArray:
    """Whitened by the structure tensor, and weighted by its isotropy: any two edges look alike, unlike two corners."""
    x, y = (cv2.Sobel(detail, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    xx, xy, yy = blur(x * x, 1.5) + _FAINT_GRADIENT**2, blur(x * y, 1.5), blur(y * y, 1.5) + _FAINT_GRADIENT**2
    root, trace = np.sqrt(xx * yy - xy * xy), xx + yy
    return np.stack([(yy + root) * x - xy * y, (xx + root) * y - xy * x]) * (2 / (trace * np.sqrt(trace + 2 * root)))
