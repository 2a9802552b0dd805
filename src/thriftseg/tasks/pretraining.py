from abc import abstractmethod
from typing import ClassVar, Literal

from torch import Tensor, nn

from thriftseg.data.sampling.samples import Samples
from thriftseg.tasks.task import Task


class PretrainingTask(Task):
    """Learns from unlabelled images, and hands some parts of its network on to fine-tuning."""

    parts: ClassVar[tuple[Literal["encoder", "decoder"], ...]]
    network: nn.Module

    @abstractmethod
    def for_training(self, images: Samples) -> Samples: ...

    @abstractmethod
    def for_validation(self, images: Samples) -> Samples: ...

    def handed_on(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.network.state_dict().items() if name.split(".")[0] in self.parts}
