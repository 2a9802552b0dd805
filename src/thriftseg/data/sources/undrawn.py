"""Whether what nobody drew on is the background, or unlabelled space around scribbles and clicks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from thriftseg.errors import ThriftsegError

_MOST_DRAWN, _MOST_WIDE, _THINNEST, _MOST_UNEVEN = 0.2, 0.1, 2.5, 1.5
NOTE = "The labels are scribbles or clicks: what is not drawn on is unlabelled (see data.undrawn)."
Unlabelled = Literal["nowhere", "around strokes", "everywhere"]


class Marks(NamedTuple):
    """Of one image's labels."""

    are_strokes: bool
    is_even: bool
    classes: int
    has_background: bool
    """Someone drew the background, which is needless where it is all that is left."""


def are_strokes(drawn: NDArray[np.bool_]) -> bool:
    """Narrow as a brush, but wider than a traced crack or vessel."""
    if not 0 < (area := np.count_nonzero(drawn)) < _MOST_DRAWN * drawn.size:
        return False
    marked, side = np.ascontiguousarray(drawn).view(np.uint8), max(15, min(drawn.shape) // 30)
    edges = np.count_nonzero(drawn[1:] != drawn[:-1]) + np.count_nonzero(drawn[:, 1:] != drawn[:, :-1])
    wide = cv2.countNonZero(cv2.erode(marked, np.ones((side, side), np.uint8), borderValue=(0,)))
    return bool(wide <= _MOST_WIDE * area and 2 * area >= _THINNEST * edges * (area > 1000))


def is_even(drawn: NDArray[np.bool_]) -> bool:
    """A brush keeps its width, and a leaf or a crack does not."""
    depth = cv2.distanceTransform(np.ascontiguousarray(drawn).view(np.uint8), cv2.DIST_L2, 5)
    narrow, wide = np.percentile(depth[drawn & (depth >= cv2.dilate(depth, np.ones((3, 3), np.uint8)))], [25, 90])
    return bool(wide <= _MOST_UNEVEN * narrow)


def where_unlabelled(marks: Sequence[Marks], undrawn: str, root: Path) -> Unlabelled:
    """Images with full masks may stand beside those with strokes, and keep their background."""
    strokes = [each for each in marks if each.are_strokes]
    if undrawn != "auto":
        return "nowhere" if undrawn == "background" else "around strokes" if strokes else "everywhere"
    if strokes and 2 * sum(each.has_background for each in strokes) >= len(strokes):
        return "around strokes"
    if sum(each.is_even and each.classes > 1 for each in strokes) > max(0.8 * len(marks), 1):
        raise ThriftsegError(
            f"{root}: the labels are only strokes or dots. If they are scribbles or clicks, set data.undrawn to "
            "unlabelled; if they cover all of each thin or small object, set it to background."
        )
    return "nowhere"
