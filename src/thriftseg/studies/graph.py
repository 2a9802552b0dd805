"""A study's stages, written once. Both the plans and dvc.yaml are made from these groups."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from thriftseg.studies.plans import Skip, StagePlan

Plan = TypeVar("Plan", bound=StagePlan)
Fields = dict[str, Any] | None
"""A plan's own fields; None for a deselected stage."""


class Axis(NamedTuple):
    values: Sequence[object]
    setting: str | None = None
    """The list or mapping of params.yaml from which DVC reads the values. Without one, dvc.yaml lists them."""


@dataclass(frozen=True)
class Group:
    """A stage for each combination of the axes' values. Paths may hold `{axis}`, and `{key}` for all of them."""

    name: str
    kind: type[StagePlan]
    out: Path
    reads: Sequence[Path] = ()
    fields: Callable[..., Fields] = dict
    axes: dict[str, Axis] = field(default_factory=dict)
    start: Path | None = None

    @property
    def inputs(self) -> list[Path]:
        return [*self.reads, *([self.start] if self.start else [])]

    def plans(self) -> dict[str, StagePlan]:
        plans: dict[str, StagePlan] = {}
        for values in product(*(axis.values for axis in self.axes.values())):
            item, key = dict(zip(self.axes, values, strict=True)), "-".join(map(str, values))
            out, *inputs = (Path(str(path).format(key=key, **item)) for path in (self.out, *self.inputs))
            paths: dict[str, Any] = {"out": out, "inputs": inputs} | ({"start": inputs[-1]} if self.start else {})
            fields = self.fields(**item)
            plans[f"{self.name}@{key}" if item else self.name] = (
                Skip(out=out) if fields is None else self.kind(**paths | fields)
            )
        return plans


def plans_of(kind: type[Plan], groups: Iterable[Group]) -> list[Plan]:
    return [plan for group in groups if group.kind is kind for plan in group.plans().values() if isinstance(plan, kind)]
