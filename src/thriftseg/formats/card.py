"""The JSON half of a saved model. Reading it needs no torch."""

from pathlib import Path
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from thriftseg.formats.labels import LabelClass
from thriftseg.formats.records import Record

CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
ENCODER_FILE = "encoder.safetensors"
"""Optional: a frozen encoder's tensors apart from the rest, so that DVC keeps one copy for all runs."""


def repeat_folder(pretrained: Path, repeat: int) -> Path:
    """A pre-training's first repeat is its folder itself."""
    return pretrained / "repeats" / str(repeat) if repeat else pretrained


class Normalisation(Record):
    """Per band, on the 0..1 scale."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def for_bands(self, bands: int) -> "Normalisation":
        """Bands that published weights never saw get the mean of the others' values."""
        mean, std = ((*values, *[fmean(values)] * bands)[:bands] for values in (self.mean, self.std))
        return Normalisation(mean=mean, std=std)


class Scale(Record):
    """The size at which a model sees an image: a fixed short side, or a fixed share of the image's own size."""

    short_side: int | None = Field(default=None, ge=1)
    factor: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if (self.short_side is None) == (self.factor is None):
            raise ValueError("give either short_side or factor")
        return self

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        factor = self.factor or (self.short_side or 0) / min(height, width)
        return max(1, round(height * factor)), max(1, round(width * factor))


class ValueRanges(Record):
    """The values that count as black and as white in images of more than 8 bits. None: training had no such image."""

    integer: tuple[float, float] | None = None
    floating: tuple[float, float] | None = None
    by_band: tuple[tuple[float, float], ...] = ()
    """Replaces both where the bands are not those of a photo, and so may each have a scale of their own."""


class Bands(Record):
    """Which of a file's bands a model is given."""

    stored: int = Field(default=3, ge=2)
    """How many the files have. Grey counts as three."""
    used: tuple[PositiveInt, ...] | None = None
    """Counted from 1, in the model's order. None: all of them. One alone is taken as grey."""

    @model_validator(mode="after")
    def _are_there(self) -> Self:
        if max(self.used or [0]) > self.stored:
            raise ValueError("uses a band that the files don't have")
        return self

    @property
    def count(self) -> int:
        """Of the network's input."""
        return self.stored if not self.used else len(self.used) if len(self.used) > 1 else 3


class StudyImages(Record):
    """The labelled images of a model's study, each by the start of its pixels' SHA-256."""

    train: list[str]
    val: list[str]
    test: list[str]


NetworkName = Literal["unet", "deeplab", "foundation"]
DecoderName = Literal["blend", "linear", "detail", "texture"]


class Architecture(Record):
    network: NetworkName
    encoder: str
    """A timm architecture without its weights' tag (`resnet34`), or `vgg16_bn_sobel`."""
    bands: int = Field(default=3, ge=1)
    decoder: DecoderName = "blend"
    """Of the network `foundation`; the others have one each."""


class Origin(Record):
    """Where weights came from."""

    arm: str
    seed: int | None = None
    fingerprint: str | None = None
    """Identifies the training; its MLflow run carries the same value as a tag."""
    notes: list[str] = []


class ModelCard(Record):
    format: Literal[2] = 2
    kind: Literal["segmentation"] = "segmentation"
    architecture: Architecture
    classes: list[LabelClass]
    normalisation: Normalisation
    scale: Scale
    origin: Origin
    value_ranges: ValueRanges = ValueRanges()
    bands: Bands = Bands()
    images: StudyImages | None = None

    @model_validator(mode="after")
    def _normalises_each_band(self) -> Self:
        if not len(self.normalisation.mean) == len(self.normalisation.std) == self.architecture.bands:
            raise ValueError("needs a mean and a deviation for each band")
        return self

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if stored.get("format") == 1:  # these models were trained on fixed ranges
            return stored | {"format": 2, "value_ranges": {"integer": (0, 65535), "floating": (0, 1)}}
        return stored


class PretrainedCard(Record):
    """A starting point for fine-tuning. Its tensors are named as in the network: `encoder.*`, `decoder.*`."""

    format: Literal[1] = 1
    kind: Literal["pretrained"] = "pretrained"
    encoder: str
    parts: list[Literal["encoder", "decoder"]]
    """What the weights cover; empty for a random start."""
    normalisation: Normalisation
    origin: Origin
