"""How one model is trained. Each study's settings are turned into these."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from thriftseg.records import Record


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the smaller number comes first")
    return bounds


Rate = Annotated[float, Field(gt=0, le=10)]
Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[int, Field(ge=2)]  # batch norm needs two samples
CropSize = Annotated[int, Field(ge=32, le=4096)]
PixelRange = Annotated[tuple[Count, Count], AfterValidator(_ordered)]
ShareRange = Annotated[tuple[Share, Share], AfterValidator(_ordered)]
ZoomRange = Annotated[tuple[Rate, Rate], AfterValidator(_ordered)]
Corruption = Literal["orig", "cc", "has"]


class Schedule(Record):
    epochs: Count | None = None
    steps: Count | None = None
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
            raise ValueError("give either epochs or steps; params.yaml lists the one that this study uses")
        return self

    def steps_per_epoch(self, samples: int) -> int:
        return max(1, samples // self.batch_size)

    def total_steps(self, samples: int) -> int:
        return self.steps or (self.epochs or 0) * self.steps_per_epoch(samples)


class Cutout(Record):
    sides: PixelRange = (2, 16)
    """Of `cc`'s rectangles."""
    cells: PixelRange = (4, 32)
    """Of `has`'s grid."""
    share: ShareRange | None = None
    """Replaces both with shares of the crop's side."""
    shape: Literal["rectangle", "superpixel"] = "rectangle"
    placement: Literal["uniform", "detail"] = "uniform"

    def pixels(self, bounds: tuple[int, int], side: int) -> tuple[int, int]:
        low, high = (share * side for share in self.share) if self.share else bounds
        return min(max(round(low), 1), side), min(max(round(high), 1), side)

    @model_validator(mode="after")
    def _only_rectangles_are_placed(self) -> Self:
        if self.shape == "superpixel" and self.placement == "detail":
            raise ValueError("`placement: detail` needs `shape: rectangle`")
        return self


class Reconstruction(Schedule):
    size: CropSize
    hidden_only: bool = False


class BarlowTwins(Schedule):
    size: CropSize
    projector: list[Count] = Field(min_length=1)
    redundancy_weight: Rate = 0.005
    cutout: bool = False


class Segmentation(Schedule):
    size: CropSize
    short_side: CropSize | None = None
    """At which whole images are scored and predicted, unless `data.scale` is set. None: `size`."""
    zoom: ZoomRange | None = None
    """None: random resized crops. Otherwise crops at the working scale, times a factor in this range."""
    loss: Literal["jaccard", "cross_entropy", "both"]
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)
    encoder_rate: Rate


class Teaching(Record):
    """How a student learns from the pool's pseudo-labels."""

    labelled_share: float = Field(gt=0, lt=1)
    """Of its samples, the share with real labels."""


class Consistency(Record):
    """Weak-to-strong consistency with a moving average of the model as its teacher."""

    confidence: Share
    ema_decay: float = Field(ge=0, lt=1)


class CrfLoss(Record):
    weight: Rate
    start: float = Field(ge=0, lt=1)
    """The share of the steps that are trained without it first."""
    sigma_rgb: float = Field(gt=0)
    sigma_xy: Share
    """As a share of the crop's side."""
