"""What planning knows of a method. Nothing here, or in a method's settings, imports torch."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

from pydantic import BeforeValidator, PlainSerializer

from thriftseg.formats.card import NetworkName
from thriftseg.formats.records import Record


class Method(Record):
    work: ClassVar[float] = 1
    """The time of a step, where a plain step of the same network takes 1."""

    @property
    def name(self) -> str:
        return type(self).__module__.split(".")[-2]

    @property
    def task_module(self) -> str:
        return f"thriftseg.methods.{self.name}.task"

    def task(self, setup: object) -> Any:
        return import_module(self.task_module).TASK(self, setup)


class PretrainingMethod(Method):
    """Learns from the unlabelled pool. Its task is a `PretrainingTask`."""

    @property
    def taught_by(self) -> tuple[str, int] | None:
        """The published transformer that it learns from, and the short side at which that sees the pool."""
        return None


class FinetuningMethod(Method):
    """Learns from masks or weak labels. Its task is a `SupervisedTask`."""

    reads: ClassVar[tuple[Path, ...]] = ()
    """Besides the labelled images: the pool, or pseudo-labels."""
    networks: ClassVar[tuple[NetworkName, ...]] = get_args(NetworkName)

    @property
    def cached_views(self) -> int:
        """Of how many views of each image it caches a frozen encoder's features."""
        return 0

    @property
    def cached_pool(self) -> int:
        """And of how many unlabelled images, at the most."""
        return 0


def method_named(name: str) -> type[Method]:
    return import_module(f"thriftseg.methods.{name}.settings").SETTINGS


def _untagged(stored: Any) -> Any:
    return method_named(stored["name"])(**stored["settings"]) if isinstance(stored, dict) else stored


def _tagged(method: Method) -> dict[str, Any]:
    return {"name": method.name, "settings": method.model_dump(mode="json")}


TaggedPretraining = Annotated[PretrainingMethod, BeforeValidator(_untagged), PlainSerializer(_tagged)]
TaggedFinetuning = Annotated[FinetuningMethod, BeforeValidator(_untagged), PlainSerializer(_tagged)]
