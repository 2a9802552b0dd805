"""A model's optional 8-bit copy, and the check that it has passed."""

from typing import Literal

from thriftseg.formats.records import Record
from thriftseg.formats.scores import SplitCounts

INT8_FOLDER = "int8"
INT8_CARD, INT8_GRAPH = f"{INT8_FOLDER}/int8.json", f"{INT8_FOLDER}/graph.xml"
CHECK_FILE = "check.json"
MOST_CHANGE = 0.005
LEAST_AGREEMENT = 0.996
"""So that an exported file, which has no int8, still gives `predict`'s masks."""


class Int8Card(Record):
    format: Literal[1] = 1
    weights: str
    """The SHA-256 of the weights file that it was made from. Beside any other, it is ignored."""


class Int8Check(Record):
    images: int
    """Labelled images, none of them of the test split."""
    agreement: float
    """The share of pixels that keep their class."""
    change: float
    """In the score."""
    passed: bool = False
    test: SplitCounts | None = None
    """Of a copy that has passed, unless the study was cross-validated and has no test images."""
