"""The `data` section of params.yaml."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from thriftseg.formats.records import Record
from thriftseg.settings.values import Names, NoneIs


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"should be `folder` or a regular expression ({error})") from error
    return pattern


def _patterns(value: object) -> object:
    """On a command line, YAML's rules leave a list of patterns as one text, since they hold braces."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        return [part.strip(" '\"") for part in value[1:-1].split(",")]
    return [value] if isinstance(value, str) else value


def _has_known_fields(pattern: str) -> str:
    if set(re.sub(r"\{(id|split|class|group)\}", "", pattern)) & set("{}"):
        raise ValueError("in braces, a pattern may have only {id}, {split}, {class} and {group}")
    return pattern.strip().replace("\\", "/").removeprefix("./")


Patterns = Annotated[
    Annotated[list[Annotated[str, AfterValidator(_has_known_fields)]], Field(min_length=1), BeforeValidator(_patterns)]
    | None,
    NoneIs("auto"),
]
BandNumbers = Annotated[Names[PositiveInt], Field(min_length=1)]


class DataSettings(Record):
    source: str = Field(min_length=1)
    """`demo`, `voc` or a path."""
    images: Patterns = None
    masks: Patterns = None
    """Which files of the source are which. None: they are found."""
    bands: Annotated[BandNumbers | None, NoneIs("all")] = None
    voc_protocol: Annotated[
        Annotated[Literal["2007", "2012", "2012-aug"], BeforeValidator(str)] | None, NoneIs("auto")
    ] = None
    """Which lists of a VOCdevkit are train, val and test. None: the fullest of 2012 and 2007 that is there."""
    mirror: Annotated[str | None, NoneIs("none")] = None
    archives: str = "data/archives"
    demo_images: int = Field(default=600, ge=40)
    seed: int = Field(default=0, ge=0)
    folds: Annotated[Annotated[int, Field(ge=2, le=20)] | None, NoneIs("none")] = 5
    """For cross-validation, where labels are few and neither the data nor splits.csv gives val or test."""
    grow_test: bool = False
    """Lets new labelled images join a test split that splits.csv already holds."""
    keep_overlap: bool = False
    group_by: Annotated[Annotated[str, AfterValidator(_compiles)] | None, NoneIs("none")] = None
    """`folder`, or a regular expression whose first group (or whole match) in the file name names the group."""
    exclude: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    skip_bad_files: bool = False
    value_255: Literal["auto", "class", "ignore"] = "auto"
    mask_values: Literal["auto", "classes", "objects"] = "auto"
    undrawn: Literal["auto", "background", "unlabelled"] = "auto"
    """What the pixels are that nothing was drawn on."""
    train_images: PositiveInt | Literal["all"] = "all"
    weak_labels: Annotated[str | None, NoneIs("none")] = None
    """`scribbles` or `clicks` (simulated from the masks), `scribblesup` (download), or a folder."""
    scale: Annotated[Annotated[float, Field(gt=0, le=4)] | None, NoneIs("whole")] = None
    pool_side: int = Field(default=384, ge=32)
    overhead: bool = False
