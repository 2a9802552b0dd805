"""Near-duplicate images: frames of a video, a burst, or a photo saved again, perhaps flipped, turned or cropped.

An image's signature has two parts. Its spectrum finds likely pairs. Its detail decides, and counts for little where
other images of the set, the witnesses, show the same, as in a common frame or backdrop.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Pixels
from thriftseg.data.splitting.details import HALF, SIDE, TURNS, Detail, Match, blur, pack, turned
from thriftseg.data.splitting.spectra import LENGTH, cosines, neighbours, spectrum

_NEIGHBOURS, _NEIGHBOURS_BY_NAME = 4, 3
_LIKELY, _LIKELY_UNTURNED = 0.45, 0.25
"""Cosines of spectra."""
_ALIKE_IF_ADJACENT, _ALIKE, _VERY_ALIKE, _SAME = 0.2, 0.4, 0.55, 0.95
"""Correlations of details."""
_SAMPLE, _WITNESSES, _QUORUM = 128, 6, 2
_SHARED_WEIGHT = 0.015
_CLOSER, _DRIFT = 0.8, 0.93
"""Ratios of differences, where a difference is 1 - correlation."""
_RUN = 12


def signature(image: Pixels) -> bytes:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    short_side = min(grey.shape)
    if short_side >= 2 * SIDE:  # in two steps, or lines of print and other fine patterns alias
        grey = blur(_resized(grey, 2 * SIDE), 0.8)
    thumbnail = _resized(grey, SIDE)
    return spectrum(_resized(thumbnail, HALF)).tobytes() + pack(thumbnail, short_side)


def _resized(grey: NDArray, side: int) -> NDArray:
    height, width = grey.shape
    if min(height, width) < side:  # enlarging by area would give all small images the same blocks
        size = max(width, side), max(height, side)
        grey = cv2.resize(grey.astype(np.float32), size, interpolation=cv2.INTER_CUBIC)
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)


def near_duplicates(signatures: Sequence[bytes]) -> list[tuple[int, int]]:
    """Pairs of positions, the most alike first."""
    return NearDuplicates(signatures).pairs()


class NearDuplicates:
    """Judges pairs among a set of images. Give them in name order: frames are numbered in a row."""

    def __init__(self, signatures: Sequence[bytes]) -> None:
        self._signatures = signatures
        self._spectra = np.frombuffer(b"".join(mark[:LENGTH] for mark in signatures), np.int8).reshape(-1, LENGTH)
        self._sample = range(0, len(signatures), len(signatures) // _SAMPLE + 1)
        self._detail = lru_cache(8)(lambda image, turn: Detail(signatures[image][LENGTH:], turn))
        self._witnesses = lru_cache(8)(self._find_witnesses)

    def pairs(self) -> list[tuple[int, int]]:
        """Each image with its closest few, the most alike first."""
        count = len(self._signatures)
        if count < 2:
            return []
        gaps, firsts = np.nonzero(self._in_a_row >= _ALIKE_IF_ADJACENT)
        in_a_row = np.stack([firsts, firsts + gaps + 1, 0 * gaps], axis=1)
        closest = neighbours(self._spectra, max(_NEIGHBOURS, min(1000 // count, 12)))  # a small set affords more
        trials = np.concatenate([in_a_row, closest])
        scores: dict[tuple[int, int], float] = {}
        for first, second, turn in np.unique(trials, axis=0).tolist():
            if (first, second) not in scores and (score := self._score(first, second, turn)):
                scores[first, second] = score
        return sorted(scores, key=lambda pair: -scores[pair])

    def are_alike(self, one: int, other: int) -> bool:
        first, second = sorted((one, other))
        trials = np.array([(first, second, turn) for turn in range(TURNS // 2)])
        likely = cosines(self._spectra, trials) >= [_LIKELY_UNTURNED, _LIKELY, _LIKELY, _LIKELY]
        return any(self._score(*trial) for trial in trials[likely].tolist())

    def _score(self, first: int, second: int, turn: int) -> float:
        """0 unless they are near-duplicates."""
        gap, match = second - first, None
        if gap <= _NEIGHBOURS_BY_NAME and not turn:
            score = float(self._in_a_row[gap - 1, first])
        else:
            match = self._match(first, second, turn)
            score = match.score if match else 0
        adjacent = gap == 1 and not turn
        if score < (_ALIKE_IF_ADJACENT if adjacent else _ALIKE):
            return 0
        if score >= _SAME or self._shots[first] == self._shots[second]:
            return score
        witnesses = [seen for witness, seen in self._witnesses(first) if witness != second]
        if len(witnesses) < _QUORUM:
            return score if score >= _ALIKE else 0
        usual = sorted(seen.score for seen in witnesses)[-_QUORUM]
        if adjacent and 1 - score < _CLOSER * (1 - usual):
            return score
        match = match or self._match(first, second, turn)
        return score if match and _unshared_score(match, witnesses) >= _ALIKE else 0

    def _match(self, first: int, second: int, turn: int) -> Match | None:
        return self._detail(first, 0).best_match(self._detail(second, turn))

    @cached_property
    def _in_a_row(self) -> NDArray:
        """The score of each image with each of the next few, as (gap - 1, image)."""
        count = len(self._signatures)
        firsts, gaps = np.nonzero(np.arange(count)[:, None] + np.arange(_NEIGHBOURS_BY_NAME) < count - 1)
        trials = np.stack([firsts, firsts + gaps + 1, 0 * gaps], axis=1)
        scores = np.zeros((_NEIGHBOURS_BY_NAME, count))
        for first, second, turn in trials[cosines(self._spectra, trials) >= _LIKELY_UNTURNED].tolist():
            if match := self._match(first, second, turn):
                scores[second - first - 1, first] = match.score
        return scores

    @cached_property
    def _shots(self) -> NDArray:
        """A number for each image, which the frames of one shot of a video share.

        Frames share a backdrop too. But they drift ever further apart, while photos of one thing after another differ
        as much from the next as from the one after.
        """
        count = len(self._signatures)
        if count < 5:
            return np.arange(count)
        steps, leaps = 1 - self._in_a_row[0, :-1], 1 - self._in_a_row[1, :-2]
        # Of four in a row, ab + cd against ac + bd: an image that is unlike all others adds to both.
        drifts = steps[:-2] + steps[2:] < _DRIFT * (leaps[:-1] + leaps[1:])
        runs = np.lib.stride_tricks.sliding_window_view(drifts, min(_RUN, len(drifts))).mean(axis=1) >= 0.75
        linked = (np.convolve(runs, np.ones(count - len(runs))) > 0) & (steps <= 1 - _ALIKE_IF_ADJACENT)
        return np.cumsum(np.r_[False, ~linked])

    @cached_property
    def _turned_sample(self) -> NDArray:
        details = [self._detail(image, 0).coarse for image in self._sample]
        rows = np.array([turned(detail, turn).ravel() for detail in details for turn in range(TURNS)])
        return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1)

    def _find_witnesses(self, image: int) -> list[tuple[int, Match]]:
        """The images of an even sample that have most in common with this one, but for those of its own burst."""
        detail = self._detail(image, 0)
        products, shifts = detail.best_shifts(self._turned_sample, reach=2)
        burst = min(_NEIGHBOURS_BY_NAME, len(self._signatures) // 10)
        witnesses: dict[int, Match] = {}
        for row in np.argsort(-products, kind="stable").tolist():
            witness = self._sample[row // TURNS]
            if abs(witness - image) > burst and witness not in witnesses:
                witnesses[witness] = detail.match(self._detail(witness, row % TURNS), shifts[row])
                if len(witnesses) == _WITNESSES:
                    break
        return list(witnesses.items())


def _unshared_score(match: Match, witnesses: list[Match]) -> float:
    """Weights leave a copy's correlation high, so copies are found even if the witnesses are copies too."""
    shared = match.agreement() & (np.sum([seen.agreement() for seen in witnesses], axis=0) >= _QUORUM)
    # Where nearly all is shared, the noise on a plain surface would decide.
    weights = np.maximum(match.strength, _SHARED_WEIGHT) if match.score >= _VERY_ALIKE else 1
    return match.correlation(np.where(shared, _SHARED_WEIGHT, weights))
