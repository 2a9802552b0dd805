"""Finds the images that may be near-duplicates by their amplitude spectra, which a shift leaves as they are."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.splitting.details import HALF, WINDOW, blur, even_contrast, turned

_TURNS = 4
"""A half turn leaves a spectrum as it is, so the first four turns are all, and half the frequencies repeat the rest."""
_HIGHEST = 9
_DOWN, _ACROSS = np.mgrid[1 - _HIGHEST : _HIGHEST, 1 - _HIGHEST : _HIGHEST]
_RADII = np.hypot(_DOWN, _ACROSS)
_KEPT = (_RADII > 1) & (_RADII < _HIGHEST) & (_DOWN * 2 * _HIGHEST + _ACROSS > 0)
_RINGS = np.unique(_RADII[_KEPT].astype(int) // 2, return_inverse=True)[1]
LENGTH = len(_RINGS)
_WAVES = np.exp(-2j * np.pi * np.outer(_DOWN[:, 0], np.arange(HALF)) / HALF).astype(np.complex64)
_WINDOW = WINDOW**1.5
_PLACES = np.zeros(_KEPT.shape, int)
_PLACES[_KEPT] = _PLACES[::-1, ::-1][_KEPT] = np.arange(LENGTH)
_ORDERS = np.array([turned(_PLACES, turn)[_KEPT] for turn in range(_TURNS)])

_CLOSE, _VERY_CLOSE = 0.45, 0.65
_SMALL_SET, _FULL_SEARCH = 500, 6000
_LARGEST_CELL, _PROBES, _BATCH = 2048, 4, 128


def spectrum(thumbnail: NDArray) -> NDArray:
    """How far each amplitude is from those of like frequency, as a vector of length 127."""
    middle = even_contrast(blur(thumbnail, 0.5) - blur(thumbnail, 2)) * _WINDOW
    amplitudes = np.abs(_WAVES @ middle @ _WAVES.T)[_KEPT] + 1e-3
    excess = amplitudes / (np.bincount(_RINGS, amplitudes) / np.bincount(_RINGS))[_RINGS] - 1
    return np.rint(excess * (127 / max(np.sqrt(excess @ excess), 0.1))).astype(np.int8)


def cosines(spectra: NDArray, trials: NDArray) -> NDArray:
    """For rows of an image, another, and the turn of that one."""
    products = []
    for first, second, turns in (batch.T for batch in np.array_split(trials, len(trials) // 4096 + 1)):
        products.append(np.einsum("ij,ij->i", spectra[first], spectra[second[:, None], _ORDERS[turns]], dtype=np.int32))
    return np.concatenate(products) / 127**2


def neighbours(spectra: NDArray, count: int) -> NDArray:
    """Rows of an image, one of the closest `count` after it, and the turn of that one, if they are close at all.

    Only later images, so that the last of a crowd of copies links to the copies that differ a little more.
    """
    vectors = _whitened(spectra)
    found: list[NDArray] = []
    if len(vectors) <= _FULL_SEARCH:
        images, turns = np.divmod(np.arange(len(vectors) * _TURNS), _TURNS)
        found += _search(vectors, images, turns, np.flatnonzero(turns == 0), count)
    else:
        for images, turns in _cells(vectors):
            found += _search(vectors, images, turns, np.arange(len(images)), count)
    rows = np.concatenate(found)
    rows = rows[np.lexsort((rows[:, 2], rows[:, 1], -rows[:, 3], rows[:, 0]))]
    rows = rows[np.diff(rows, axis=0, prepend=-1).any(axis=1)]
    rows = rows[np.arange(len(rows)) - np.searchsorted(rows[:, 0], rows[:, 0]) < count]
    # Whitening also damps what copies share, if they are much of the set.
    close = cosines(spectra, rows[:, :3]) >= (_CLOSE if len(spectra) <= _SMALL_SET else _VERY_CLOSE)
    return rows[close | (rows[:, 3] >= _CLOSE * 127**2), :3]


def _whitened(spectra: NDArray) -> NDArray:
    """Damps what is strong throughout the set, or a common frame would decide which images are close."""
    sample = spectra[:: len(spectra) // 2048 + 1, _ORDERS].reshape(-1, LENGTH).astype(np.float64)
    variances, axes = np.linalg.eigh(sample.T @ sample)
    damping = (np.maximum(variances, variances.mean()) + 1) ** -0.5
    matrix = axes * damping @ axes.T
    return np.concatenate([_rounded(batch @ matrix) for batch in np.array_split(spectra, len(spectra) // 4096 + 1)])


def _rounded(vectors: NDArray) -> NDArray:
    """Products of small whole numbers are exact, so the order in which a machine adds them changes nothing."""
    return np.rint(127 * vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)).astype(np.int8)


def _cells(vectors: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """An inverted file: each image joins the cells of its closest random centres, turned to face them."""
    random = np.random.default_rng(0)
    centres = _rounded(random.normal(size=(int(2 * len(vectors) ** 0.5), LENGTH)))
    facing = centres[:, _ORDERS].reshape(-1, LENGTH).astype(np.float32)
    batches = np.array_split(vectors, len(vectors) // _BATCH + 1)
    chosen = np.concatenate([_largest(batch @ facing.T, _PROBES)[0] for batch in batches])
    cells, turns = np.divmod(chosen.ravel(), _TURNS)
    for cell in np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells))[:-1]):
        # A crowded cell is cut at random, so that the pieces of different cells overlap.
        for piece in map(np.sort, np.array_split(random.permutation(cell), len(cell) // _LARGEST_CELL + 1)):
            yield piece // _PROBES, turns[piece]


def _search(vectors: NDArray, images: NDArray, turns: NDArray, queries: NDArray, count: int) -> Iterator[NDArray]:
    """Among images in order, each turned: rows of a query, a later image, the turn between them, and their product."""
    members = vectors[images[:, None], _ORDERS[turns]].astype(np.float32)
    for start in range(0, len(queries), _BATCH):
        batch = queries[start : start + _BATCH]
        low, high = np.searchsorted(images, images[batch[[0, -1]]] + (0, 1))
        products = members[batch] @ members[low:].T
        products[:, : high - low] *= images[batch, None] < images[low:high]
        columns, largest = _largest(products, count)
        first, second = batch[np.nonzero(largest > 0)[0]], low + columns[largest > 0]
        rows = [images[first], images[second], turns[first] ^ turns[second], largest[largest > 0]]
        yield np.stack(rows, axis=1).astype(np.int32)


def _largest(products: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """The columns and values of each row's largest few. It overwrites them."""
    rows, columns, values = np.arange(len(products)), [], []
    for _ in range(count):
        columns.append(products.argmax(axis=1))
        values.append(products[rows, columns[-1]])
        products[rows, columns[-1]] = 0
    return np.stack(columns, axis=1), np.stack(values, axis=1)
