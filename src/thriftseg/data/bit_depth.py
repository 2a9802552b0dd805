"""From images of more than 8 bits to the 8 that networks are given.

A 16-bit file seldom fills its range: sensors give 10 to 14 bits, and a microscope or a thermal camera uses a sliver of
those. So a study measures one range over all its images, which keeps equal values equally bright.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Pixels
from thriftseg.formats.card import ValueRanges

Kind = Literal["integer", "floating"]
OUTLIER_SHARE = 1e-4
"""Of an image's values at each end, such as a sensor's dead and hot pixels."""
FURTHEST_REACH = 4
"""An image whose values lie further out than this many times the usual span doesn't widen the range."""
_MEASURED_SIDE = 512
_CHUNK_VALUES = 4_000_000


class Span(NamedTuple):
    kind: Kind
    low: float
    high: float


def kind_of(values: NDArray) -> Kind:
    return "floating" if values.dtype.kind == "f" else "integer"


def span_of(values: NDArray, nodata: float | None = None) -> Span:
    sample = values[:: len(values) // _MEASURED_SIDE + 1, :: values.shape[1] // _MEASURED_SIDE + 1].ravel()
    sample = sample[np.abs(sample.astype(float)) < 1e30]  # without NaN and other marks for "no data"
    sample = np.sort(sample if nodata is None else sample[sample != nodata])
    outliers = math.ceil(OUTLIER_SHARE * (len(sample) - 1)) if len(sample) > 1000 else 0
    low, high = sample[[outliers, -1 - outliers]].tolist() if len(sample) else (0, 0)
    return Span(kind_of(values), low, high)


def common_ranges(spans: Iterable[Span]) -> ValueRanges:
    by_kind: dict[Kind, list[tuple[float, float]]] = {}
    for kind, low, high in spans:
        by_kind.setdefault(kind, []).append((low, high))
    ranges = {kind: _common_range(np.array(ends), kind) for kind, ends in by_kind.items()}
    return ValueRanges(integer=ranges.get("integer"), floating=ranges.get("floating"))


def band_spans(values: NDArray, nodata: float | None) -> tuple[Span, ...]:
    return tuple(span_of(values[..., band], nodata) for band in range(values.shape[2]))


def band_ranges(spans: Iterable[Sequence[Span]]) -> ValueRanges:
    """From each image's span of each band."""
    by_band = zip(*spans, strict=True)
    return ValueRanges(by_band=tuple(_common_range(np.array([s[1:] for s in band]), band[0].kind) for band in by_band))


def trained_ends(values: NDArray, ranges: ValueRanges) -> Sequence[tuple[float, float]]:
    """One range for each band or one for all, or none if training had no such image."""
    return ranges.by_band or [ends for ends in [getattr(ranges, kind_of(values))] if ends]


def _common_range(ends: NDArray, kind: Kind) -> tuple[float, float]:
    lows, highs = ends.T
    # Quartiles, so that a set of mostly blank frames is measured on those that show something.
    low, high = np.quantile(lows, 0.25, method="lower"), np.quantile(highs, 0.75, method="higher")
    reach = FURTHEST_REACH * (high - low) or math.inf
    low, high = lows[lows >= low - reach].min(), highs[highs <= high + reach].max()
    # Round ends seldom move when images are added, which would train everything again.
    last = kind == "integer"
    step = max(2.0 ** math.ceil(math.log2(high + last - low or 1) - 3), last)
    low, high = math.floor(low / step) * step, math.ceil((high + last) / step) * step - last
    return low, high if high > low else low + 1


def to_eight_bits(values: NDArray, ranges: ValueRanges, nodata: float | None = None) -> Pixels:
    """One channel becomes three. Without a range for its kind, an image's own depth in bits sets its white."""
    if values.dtype != np.uint8:
        ends = np.array(trained_ends(values, ranges) or [own_range(span_of(values, nodata))]).T
        low, high = ends if ends.size > 2 else ends[:, 0].tolist()
        scaled, rows = np.empty(values.shape, np.uint8), _CHUNK_VALUES // values[0].size + 1
        for top in range(0, len(values), rows):
            part = np.fmin(np.fmax(values[top : top + rows].astype(np.float32), np.float32(low)), np.float32(high))
            scaled[top : top + rows] = (part - np.float32(low)) * np.float32(255 / (high - low)) + np.float32(0.5)
        values = scaled
    return np.repeat(values, 3, axis=2) if values.shape[2] == 1 else values


def own_range(span: Span) -> tuple[float, float]:
    if span.low < 0:
        return _common_range(np.array([span[1:]]), span.kind)
    if span.kind == "floating" and span.high <= 1:
        return 0, 1
    return 0, 2 ** max(8, int(span.high).bit_length()) - 1
