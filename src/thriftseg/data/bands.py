"""Which of an image's channels are bands, and which of those a model is given."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Bands

_MEASURED_SIDE = 256


class Channels(NamedTuple):
    stored: int
    has_alpha: bool
    """The file calls its last channel alpha. Aerial images often keep their near-infrared there."""
    is_transparent: bool
    """That channel is mostly clear or of one opacity, so it is no band."""

    @property
    def bands(self) -> int:
        return 3 if (real := self.stored - self.is_transparent) == 1 else real

    def fit(self, bands: Bands) -> bool:
        """A model of three bands leaves out a fourth, whatever that is."""
        real = self.stored - self.has_alpha
        return bands.stored in (self.stored, real) or (bands.stored == 3 and (real == 1 or self.stored == 4))


RGB = Channels(3, False, False)


def channels_of(values: NDArray, has_alpha: bool) -> Channels:
    alpha = _last_channel(values) if has_alpha else np.zeros(0)
    return Channels(values.shape[2], has_alpha, has_alpha and 2 * np.sum(alpha == alpha.max(initial=0)) >= alpha.size)


def _last_channel(values: NDArray) -> NDArray:
    """A sample of its values above zero."""
    sample = values[:: len(values) // _MEASURED_SIDE + 1, :: values.shape[1] // _MEASURED_SIDE + 1, -1]
    return sample[sample > 0]


def study_bands(channels: Sequence[Channels], asked: Sequence[int] | None) -> Bands:
    """Those of most images."""
    usual = Counter(channels).most_common(1)[0][0] if channels else RGB
    stored = Counter(each.bands for each in channels).most_common(1)[0][0] if channels else 3
    if not asked:
        return Bands(stored=stored)
    if max(asked) > max(stored, usual.stored):
        raise ThriftsegError(f"data.bands: there is no band {max(asked)}, since the images have {stored}")
    stored = max(stored, *asked)
    if stored <= 4 and tuple(asked) == (1, 2, 3):  # so that it takes plain photos too
        return Bands()
    return Bands(stored=stored, used=tuple(asked))


def require_bands(values: NDArray, has_alpha: bool, bands: Bands) -> None:
    channels = channels_of(values, has_alpha)
    is_opacity = has_alpha and channels.stored == bands.stored and len(np.unique(_last_channel(values))) == 1
    if not channels.fit(bands) or is_opacity:
        raise ThriftsegError(f"has {channels.bands} bands, where {bands.stored} are needed")


def chosen_bands(values: NDArray, has_alpha: bool, bands: Bands) -> NDArray:
    """Of values that `require_bands` has passed. Grey of 8 bits becomes RGB; of more, it stays one channel."""
    if bands.stored == 3 and values.shape[2] - has_alpha == 1:
        values = values[..., :1]
    else:
        values = values[..., [number - 1 for number in bands.used]] if bands.used else values[..., : bands.stored]
    is_grey = values.shape[2] == 1 and values.dtype == np.uint8
    return np.repeat(values, 3, axis=2) if is_grey else np.ascontiguousarray(values)


def visible_bands(count: int) -> list[int]:
    """Those that stand for red, green and blue in pictures and in the CRF."""
    return [min(band, count - 1) for band in range(3)]


def visible(image: NDArray) -> NDArray:
    return image if image.shape[2] == 3 else np.ascontiguousarray(image[..., visible_bands(image.shape[2])])
