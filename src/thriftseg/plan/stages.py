"""What each stage reads from its plan file. A plan holds only what changes that stage's output."""

from pathlib import Path
from typing import ClassVar

from thriftseg.models.card import Architecture
from thriftseg.plan.data_settings import DataSettings
from thriftseg.plan.recipes import (
    BarlowTwins,
    Consistency,
    Corruption,
    CrfLoss,
    Cutout,
    Reconstruction,
    Segmentation,
    Teaching,
)
from thriftseg.records import Record
from thriftseg.workspace import NORMALISATION, PACKS, RECEIPT, TAUGHT

DEFAULT_ZOOM = (0.75, 1.33)


class StagePlan(Record):
    kind: ClassVar[str]
    """The name of the stage's script, and of the module in `thriftseg.pipeline` that runs it."""
    out: Path
    code: str = ""
    """A hash of the modules that the stage uses."""

    def inputs(self) -> list[Path]:
        """The generated files and folders that identify this run of the stage. dvc.yaml lists them too."""
        return []


class Skip(StagePlan):
    """A deselected arm's stage."""

    kind = "skip"
    skip: bool = True


class DownloadPlan(StagePlan):
    kind = "download"
    data: DataSettings
    content: str
    """A hash of the user's files among the sources."""


class SplitPlan(StagePlan):
    kind = "split"
    data: DataSettings
    needs_pool: bool

    def inputs(self) -> list[Path]:
        return [RECEIPT]


class NormalizePlan(StagePlan):
    kind = "normalize"

    def inputs(self) -> list[Path]:
        return [PACKS / "pool"]


class WeightsPlan(StagePlan):
    kind = "weights"
    arm: str
    encoder: str
    weights: str | None
    """Published weights by name. None, and no file: a random start."""
    file: str | None = None
    """The user's copy of those weights, or a folder that `pretrain` wrote."""
    content: str = ""


class PretrainPlan(StagePlan):
    kind = "pretrain"
    arm: str
    encoder: str
    start: Path | None
    seed: int
    pool_fraction: float
    overhead: bool
    recipe: Reconstruction | BarlowTwins
    corruption: Corruption | None
    cutout: Cutout

    def inputs(self) -> list[Path]:
        return [PACKS / "pool", NORMALISATION, *([self.start] if self.start else [])]


class FinetunePlan(StagePlan):
    kind = "finetune"
    arm: str
    factors: dict[str, str | int]
    seed: int
    architecture: Architecture
    start: Path
    recipe: Segmentation
    scale: float | None
    overhead: bool
    weak: bool = False
    crf_loss: CrfLoss | None = None
    postprocess: bool = False
    budget: int | None = None
    """The percentage of the training labels that is used, in a study that varies it."""
    frozen_views: int | None = None
    """Freezes a foundation encoder, and trains on its cached features of this many views of each image."""
    teaching: Teaching | None = None
    consistency: Consistency | None = None

    @property
    def zoom(self) -> tuple[float, float] | None:
        """Resized crops would undo `data.scale`."""
        return self.recipe.zoom or (DEFAULT_ZOOM if self.scale else None)

    def inputs(self) -> list[Path]:
        optional = {PACKS / "weak": self.weak, PACKS / "pool": self.teaching or self.consistency, TAUGHT: self.teaching}
        return [PACKS / "images", PACKS / "masks", self.start, *(path for path, used in optional.items() if used)]


class TeachPlan(StagePlan):
    kind = "teach"
    candidates: list[Path]
    """The fine-tunings with all labels, of which the best on validation is the teacher."""
    confidence: float
    images: int | None
    seed: int
    scale: float | None

    def inputs(self) -> list[Path]:
        return [PACKS / "pool", *(run / "scores" for run in self.candidates)]


class AggregatePlan(StagePlan):
    kind = "aggregate"
    title: str
    runs: list[Path]
    pretrainings: dict[str, Path]
    baseline: str | None
    deselected: list[str]
    settings: dict[str, object]

    def inputs(self) -> list[Path]:
        return [run / "scores" for run in self.runs]


def read_plan(kind: str, file: Path) -> StagePlan:
    (plan_type,) = (plan_type for plan_type in StagePlan.__subclasses__() if plan_type.kind == kind)
    return plan_type.read(file)


class Context(Record):
    """What labels a study's runs and progress. No stage depends on it."""

    study: str
    profile: str
    experiment: str
    source: str
    stages: dict[str, str]
    """The kind of each selected stage, in an order in which they can run."""


CONTEXT_FILE = "context.json"
