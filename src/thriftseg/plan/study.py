"""What all studies' settings share."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from thriftseg import workspace
from thriftseg.models.published import encoder_of
from thriftseg.plan.content import content_hash
from thriftseg.plan.data_settings import DataSettings
from thriftseg.plan.stages import (
    AggregatePlan,
    DownloadPlan,
    FinetunePlan,
    PretrainPlan,
    Skip,
    SplitPlan,
    StagePlan,
    WeightsPlan,
)
from thriftseg.records import Record

Item = TypeVar("Item")
Profile = Literal["demo", "quick", "paper"]
BUILT_IN_SOURCES = ("demo", "voc")
BUILT_IN_WEAK_LABELS = (None, "scribbles", "clicks", "scribblesup")


def _distinct(values: list[Item]) -> list[Item]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _as_list(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _without_nulls(value: object) -> object:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


Seeds = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**31, strict=True)]], Field(min_length=1), AfterValidator(_distinct)
]
Names = Annotated[list[Item], BeforeValidator(_as_list), AfterValidator(_distinct)]


class Weights(Record):
    files: Annotated[dict[str, str], BeforeValidator(_without_nulls)] = {}
    """Local copies of published weights, by the name of their arm."""


class Study(Record):
    title: ClassVar[str]
    baseline: ClassVar[str | None] = None
    profiles: ClassVar[dict[Profile, dict[str, Any]]]
    """The values of the settings that params.yaml leaves null."""

    study: str
    profile: Profile
    data: DataSettings
    weights: Weights = Weights()

    @abstractmethod
    def training_stages(self) -> dict[str, StagePlan]:
        """The plan of each stage between `split` and `aggregate`, by its name in dvc.yaml, in running order."""

    @abstractmethod
    def needs_pool(self) -> bool: ...

    @abstractmethod
    def deselected(self) -> list[str]: ...

    def own_paths(self) -> dict[str, str]:
        """The user's data that the study reads, by the setting that names it."""
        paths = {} if self.data.source in BUILT_IN_SOURCES else {"data.source": self.data.source}
        if self.data.weak_labels not in BUILT_IN_WEAK_LABELS:
            paths["data.weak_labels"] = str(self.data.weak_labels)
        return paths

    def stages(self) -> dict[str, StagePlan]:
        content = [content_hash(setting, path) for setting, path in self.own_paths().items()]
        login_only_archive = Path(self.data.archives, "VOC2012test.tar")
        if self.data.source == "voc" and workspace.resolve(login_only_archive).exists():
            content.append(content_hash("data.archives", login_only_archive))
        training = self.training_stages()
        return {
            "download": DownloadPlan(out=workspace.RECEIPT, data=self.data, content=" ".join(content)),
            "split": SplitPlan(out=workspace.PACKS, data=self.data, needs_pool=self.needs_pool()),
            **training,
            "aggregate": AggregatePlan(
                out=workspace.RESULTS,
                title=self.title,
                runs=[plan.out for plan in training.values() if isinstance(plan, FinetunePlan)],
                pretrainings={plan.arm: plan.out for plan in training.values() if isinstance(plan, PretrainPlan)},
                baseline=self.baseline,
                deselected=self.deselected(),
                settings=self.model_dump(mode="json", exclude={"data": {"mirror"}}),  # a mirror may hold a password
            ),
        }

    def published_weights(self, arm: str, weights: str) -> WeightsPlan:
        file = self.weights.files.get(arm)
        return WeightsPlan(
            out=workspace.PRETRAINED / arm,
            arm=arm,
            encoder=encoder_of(weights),
            weights=weights,
            file=file,
            content=content_hash(f"weights.files.{arm}", file) if file else "",
        )


def unless_skipped(plan: StagePlan, selected: bool) -> StagePlan:
    return plan if selected else Skip(out=plan.out)
