"""Near-duplicate images: frames of a video, a burst, or a photo saved again at another size or quality.

An image's signature has two parts. Its `outline`, the low frequencies of a thumbnail, finds likely pairs. Its
`texture`, which marks the pixels that are lighter or darker than their surroundings, decides, under small shifts.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Pixels

_SIDE = 32
_FREQUENCIES = 8
_SIGNATURE = np.dtype([("outline", np.int8, _FREQUENCIES**2), ("texture", "<u4", (2, _SIDE))])
_FREQUENCY_WEIGHTS = np.hypot(*np.mgrid[:_FREQUENCIES, :_FREQUENCIES])
_SHIFTS = list(product(range(-2, 3), range(-3, 4)))

_LIKELY = 0.5
_ALIKE = 0.45
_ALIKE_WHEN_PLAIN = 0.85
"""A plane in a clear sky resembles any other, so images with little texture must agree more."""
_FULL_TEXTURE = 600
_LEAF_SIZE, _TREES, _NEIGHBOURS = 1024, 6, 4
_NEIGHBOURS_BY_NAME = 3


def signature(image: Pixels) -> bytes:
    step = max(1, min(image.shape[:2]) // 512)
    grey = cv2.cvtColor(image[::step, ::step], cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    # Without the rim, where different photos share a frame.
    outline = cv2.dct(thumbnail[1:-1, 1:-1])[:_FREQUENCIES, :_FREQUENCIES] * _FREQUENCY_WEIGHTS
    lightness = np.sqrt(thumbnail)
    detail = cv2.GaussianBlur(lightness, (0, 0), 0.5) - cv2.GaussianBlur(lightness, (0, 0), 1.5)
    detail -= detail.mean(axis=1, keepdims=True)  # a horizon is no evidence
    faint = max(np.sort(np.abs(detail), axis=None)[detail.size // 2] / 2, 0.02)
    texture = np.packbits([detail > faint, detail < -faint], bitorder="little")
    return (outline * (127 / max(np.abs(outline).max(), 1))).astype(np.int8).tobytes() + texture.tobytes()


def near_duplicates(signatures: Sequence[bytes]) -> list[tuple[int, int]]:
    """Pairs of positions, the most alike first. Give the images in name order: frames are numbered in a row."""
    table = np.frombuffer(b"".join(signatures), _SIGNATURE)
    count = len(table)
    if count < 2:
        return []
    in_a_row = [np.arange(count - gap) * (count + 1) + gap for gap in range(1, _NEIGHBOURS_BY_NAME + 1)]
    likely = np.unique(np.concatenate([*in_a_row, *_likely_pairs(table["outline"])]))
    margins = _margins(table, likely // count, likely % count)
    alike = likely[np.argsort(-margins, kind="stable")[: np.count_nonzero(margins >= 0)]]
    return [divmod(pair, count) for pair in alike.tolist()]


def are_alike(first: Sequence[bytes], second: Sequence[bytes]) -> list[bool]:
    table = np.frombuffer(b"".join([*first, *second]), _SIGNATURE)
    positions = np.arange(len(first))
    return (_margins(table, positions, positions + len(first)) >= 0).tolist()


def _margins(table: NDArray, first: NDArray, second: NDArray) -> NDArray:
    batches = np.array_split(np.arange(len(first)), len(first) // 1024 + 1)
    return np.concatenate(
        [_margin(table["texture"][first[batch]], table["texture"][second[batch]]) for batch in batches]
    )


def _likely_pairs(outlines: NDArray) -> Iterator[NDArray]:
    """Each image's nearest outlines within the leaves of random projection trees, as `first * count + second`."""
    count = len(outlines)
    vectors = outlines.astype(np.float32)
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1)
    random = np.random.default_rng(0)
    for _ in range(_TREES if count > _LEAF_SIZE else 1):
        for leaf in _leaves(vectors, lengths, np.arange(count), random):
            # Products of small whole numbers are exact, so every machine finds the same pairs.
            cosines = np.triu(vectors[leaf] @ vectors[leaf].T, 1) / lengths[leaf] / lengths[leaf, None]
            rows = np.arange(len(leaf))
            for _ in range(_NEIGHBOURS):
                nearest = cosines.argmax(axis=1)
                close = cosines[rows, nearest] >= _LIKELY
                yield leaf[close] * count + leaf[nearest[close]]
                cosines[rows, nearest] = 0


def _leaves(vectors: NDArray, lengths: NDArray, members: NDArray, random: np.random.Generator) -> Iterator[NDArray]:
    if len(members) <= _LEAF_SIZE:
        yield np.sort(members)
        return
    one, other = vectors[random.choice(members, 2, replace=False)]
    order = np.argsort(vectors[members] @ (one - other) / lengths[members], kind="stable")
    for half in np.array_split(members[order], 2):
        yield from _leaves(vectors, lengths, half, random)


def _margin(first: NDArray, second: NDArray) -> NDArray:
    """How far each pair's correlation, at its best shift, lies above what makes near-duplicates."""
    # Rows first, and a row's light and dark bits in one word each: a shift is then a slice and a bit shift.
    (light, dark), (other_light, other_dark) = (np.ascontiguousarray(t.transpose(1, 2, 0)) for t in (first, second))
    best = np.zeros(len(first), np.int32)
    for down, right in _SHIFTS:
        rows, other_rows = slice(max(down, 0), _SIDE + min(down, 0)), slice(max(-down, 0), _SIDE - max(down, 0))
        moved_light, moved_dark = (
            bits[rows] << right if right >= 0 else bits[rows] >> -right for bits in (light, dark)
        )
        same = moved_light & other_light[other_rows] | moved_dark & other_dark[other_rows]
        opposite = moved_light & other_dark[other_rows] | moved_dark & other_light[other_rows]
        np.maximum(best, _count_bits(same) - _count_bits(opposite), out=best)
    marked = np.sqrt(_count_bits(light | dark) * _count_bits(other_light | other_dark) + 1)
    return best / marked - np.interp(marked, (0, _FULL_TEXTURE), (_ALIKE_WHEN_PLAIN, _ALIKE))


def _count_bits(rows: NDArray) -> NDArray:
    return np.bitwise_count(rows).sum(axis=0, dtype=np.int32)
