"""What the training loop asks of a method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.utils import make_grid

from thriftseg.data.bands import visible_bands
from thriftseg.data.catalog import Pixels
from thriftseg.data.sampling.samples import Samples
from thriftseg.formats.card import Normalisation
from thriftseg.losses.reduction import Total, whole_batch
from thriftseg.models.normaliser import Normaliser

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Step:
    number: int = 0
    progress: float = 1.0
    """The share of the training that is done."""
    total: Total = whole_batch


class Task(nn.Module, ABC):
    """Holds everything that is trained. Unless a subclass says otherwise, the lowest validation loss is best."""

    training_samples: Samples
    validation_samples: Samples
    """Without any, the last checkpoint is kept."""
    validation_batch_size: int | None = None
    """None: as in training."""

    def __init__(self, normalisation: Normalisation) -> None:
        super().__init__()
        self.normalise = Normaliser(normalisation)

    @property
    def device(self) -> torch.device:
        return self.normalise.mean.device

    @abstractmethod
    def forward(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        """`loss`, and any parts of it that are worth a curve."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A group without an `lr` learns at the schedule's rate."""
        return [{"params": list(self.parameters())}]

    def learnt_state(self) -> dict[str, Tensor]:
        """All that training can change."""
        return self.state_dict()

    def after_step(self, step: Step) -> None:
        """Called when the optimiser has stepped."""

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        """What a validation batch adds to the sums from which `metrics` are computed."""
        return weighted_by_size(self(batch, Step()), batch)

    def metrics(self, sums: dict[str, Tensor]) -> dict[str, float]:
        return {name: float(value / sums["samples"]) for name, value in sums.items() if name != "samples"}

    def score(self, metrics: dict[str, float]) -> float:
        """The checkpoint with the highest is kept."""
        return -metrics["loss"]

    def picture(self, batch: Batch) -> Pixels | None:
        """What the model makes of a few validation samples."""
        return None


def recompute_activations(module: nn.Module) -> None:
    """Has timm's encoders compute their activations again for the backward pass: less memory, for more time."""
    for part in module.modules():
        if callable(enable := getattr(part, "set_grad_checkpointing", None)):
            enable()


def weighted_by_size(means: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
    size = torch.ones_like(batch["seed"]).sum()
    return {"samples": size} | {name: value * size for name, value in means.items()}


def unit_images(images: Tensor) -> Tensor:
    """A batch's (B, H, W, bands) uint8 images as (B, bands, H, W) in 0..1."""
    return images.permute(0, 3, 1, 2).contiguous().float().div_(255)


def picture_grid(*rows: Tensor) -> Pixels:
    """Each row is (B, bands, H, W) in 0..1."""
    images = torch.cat([row.float().cpu() for row in rows])
    grid = make_grid(images[:, visible_bands(images.shape[1])].clamp(0, 1), nrow=len(rows[0]), pad_value=1)
    return (grid * 255).round().byte().permute(1, 2, 0).numpy()
