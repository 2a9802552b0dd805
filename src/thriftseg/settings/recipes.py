"""How one model is trained, whatever the method."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from thriftseg.formats.records import Record
from thriftseg.settings.values import BatchSize, Count, CropSize, NoneIs, Range, Rate, Share


class Schedule(Record):
    epochs: Annotated[Count | None, NoneIs("none")] = None
    steps: Annotated[Count | None, NoneIs("none")] = None
    """Instead of epochs, where arms with fewer labels must train just as long."""
    batch_size: BatchSize
    """Over all ranks."""
    optimiser: Literal["adam", "adamw", "sgd", "lars"]
    learning_rate: Rate
    weight_decay: float = Field(default=0, ge=0)
    decay: Literal["cosine", "poly"] = "cosine"
    final_rate: float = Field(default=0.01, ge=0, le=1)
    """The share of the rate that is left at the end."""
    warmup: float = Field(default=0.05, ge=0, lt=1)
    """The share of the steps over which the rate rises."""
    validations: Count
    """How many times the model is validated, evenly spread; at most once an epoch."""
    precision: Literal["auto", "fp32"] = "auto"

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.epochs is None) == (self.steps is None):
            raise ValueError("give either epochs or steps, and set the other to `none`")
        return self

    def steps_per_epoch(self, samples: int) -> int:
        return max(1, samples // self.batch_size)

    def total_steps(self, samples: int) -> int:
        return self.steps or (self.epochs or 0) * self.steps_per_epoch(samples)


class Pretraining(Schedule):
    size: CropSize


class Finetuning(Schedule):
    size: CropSize
    short_side: Annotated[CropSize | None, NoneIs("size")] = None
    """At which whole images are scored and predicted, unless `data.scale` is set."""
    zoom: Annotated[Range[Rate] | None, NoneIs("none")] = None
    """None: random resized crops. Otherwise crops at the working scale, times a factor in this range."""
    loss: Literal["jaccard", "cross_entropy", "both"]
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    encoder_rate: Rate


class CrfLoss(Record):
    weight: Rate
    start: float = Field(ge=0, lt=1)
    """The share of the steps that are trained without it first."""
    sigma_rgb: float = Field(gt=0)
    sigma_xy: Share
    """As a share of the crop's side."""
