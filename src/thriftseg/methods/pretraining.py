from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from torch import Tensor, nn

from thriftseg.data.sampling.samples import Samples
from thriftseg.formats.card import Architecture, Normalisation
from thriftseg.methods.method import PretrainingMethod
from thriftseg.training.task import Task


@dataclass(frozen=True)
class PretrainingSetup:
    architecture: Architecture
    size: int
    overhead: bool
    normalisation: Normalisation
    """What the starting weights expect."""
    colours: Normalisation
    """The pool's own."""
    teacher: Path | None = None
    """A pretrained folder, for a method that is `taught_by` one."""


class PretrainingTask(Task):
    """Learns from unlabelled images, and hands some parts of its network on to fine-tuning."""

    parts: ClassVar[tuple[Literal["encoder", "decoder"], ...]]
    network: nn.Module

    def __init__(self, method: PretrainingMethod, setup: PretrainingSetup) -> None:
        super().__init__(setup.normalisation)
        self.method, self.setup = method, setup

    @abstractmethod
    def for_training(self, images: Samples) -> Samples: ...

    def for_validation(self, images: Samples) -> Samples:
        return self.for_training(images)

    def handed_on(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.network.state_dict().items() if name.split(".")[0] in self.parts}
