"""Find what gives the best segmentation model from few labels, and get that model."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thriftseg.inference.segmenter import Segmenter

# These libraries call out unasked, and read the switch when they are imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def load(path: str | os.PathLike[str], device: str | None = None, *, exact: bool = False) -> Segmenter:
    """Open a saved model folder. `load(path).predict(image)` turns an RGB array into class numbers.

    `exact` computes in fp32 with torch, which is slower.
    """
    from thriftseg.inference.segmenter import Segmenter  # torch takes seconds to import

    return Segmenter.load(path, device, exact=exact)
