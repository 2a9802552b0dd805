"""What every data source is read into."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.formats.labels import LabelClass
from thriftseg.formats.splits import Split

Pixels = NDArray[np.uint8]
MaskReader = Callable[[], Pixels]
"""Returns (H, W) class numbers and VOID, aligned with `read_image`; raises ThriftsegError for a bad file."""


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    """Unique in its source and the same on every machine."""
    image: Path
    mask: MaskReader | None = None
    """None for an image of the unlabelled pool."""
    mask_file: Path | None = None
    split: Split | None = None
    """The split that the source gives, if it gives one."""
    group: str | None = None
    """From `{group}` in a pattern."""
    more_mask_files: tuple[Path, ...] = ()
    """Merged with `mask_file`."""


@dataclass(frozen=True, slots=True)
class Problem:
    file: str
    message: str
    stops_run: bool = True


@dataclass(frozen=True, slots=True)
class LeftOut:
    file: str
    reason: str


@dataclass
class Catalog:
    layout: str
    classes: list[LabelClass]
    samples: list[Sample]
    """A source that lists an image in two splits gives two samples of one name."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a reader of the scores must know, such as that the images are generated."""
    left_out: list[LeftOut] = field(default_factory=list)
    has_protocols: bool = False
    """Whether `data.voc_protocol` chose its splits."""
    patterns: dict[str, list[str]] = field(default_factory=dict)
    """The `data.images` and `data.masks` by which mask files were read."""
    annotation_files: set[Path] = field(default_factory=set)
    """Those that gave shapes, classes or splits."""
    has_class_names: bool = True
