"""What the report is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thriftseg.formats.labels import LabelClass


class RunFolders(NamedTuple):
    """Laid out as `thriftseg.formats.scores` says."""

    trained: Path
    scored: Path


@dataclass(frozen=True)
class StudyResults:
    title: str
    runs: list[RunFolders]
    """In display order."""
    pretrainings: dict[str, Path]
    """By name, folders that hold a history."""
    baseline: str | None
    """The arm that the others are compared with. It may be absent from the runs."""
    deselected: list[str]
    notes: list[str]
    """Caveats that go wherever scores go."""
    classes: list[LabelClass]
    settings: dict[str, object]
    test_sample: Callable[[int], tuple[NDArray[np.uint8], NDArray[np.uint8]]]
    """The RGB image and the true mask at an index of the test split, each at any size."""
    int8_trial: Callable[[Path, str], Path | None] | None = None
    """For the best model's folder and variant: a folder as `thriftseg.formats.int8` says, if int8 has a use."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of the labelled images, by their names."""
    rounds_file: Path | None = None
    """Keeps what the study expected with each number of labels that it has been run with."""
    remarks: list[str] = field(default_factory=list)
    length_settings: dict[str, str] = field(default_factory=dict)
    """By the name of an arm, the setting that makes it train for longer."""
