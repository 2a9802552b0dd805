"""What each stage reads from its plan file. A plan holds only what changes that stage's output."""

from pathlib import Path
from typing import ClassVar, Literal

from thriftseg.formats.card import Architecture, Scale
from thriftseg.formats.records import Record
from thriftseg.methods.method import TaggedFinetuning, TaggedPretraining
from thriftseg.settings.data import DataSettings
from thriftseg.settings.recipes import CrfLoss, Finetuning, Pretraining


class StagePlan(Record):
    kind: ClassVar[str]
    """The name of the stage's script, and of the module in `thriftseg.pipeline` that runs it."""
    out: Path
    inputs: list[Path] = []
    code: str = ""
    """A hash of the code that the stage uses."""


class Skip(StagePlan):
    """A deselected arm's stage."""

    kind = "skip"
    skip: bool = True


class DownloadPlan(StagePlan):
    kind = "download"
    data: DataSettings
    content: list[str]
    """Hashes of the user's files among the sources."""


class SplitPlan(StagePlan):
    kind = "split"
    data: DataSettings
    needs_pool: bool
    picked: list[str] = []
    """The digests of the images that were picked for being hard."""


class NormalizePlan(StagePlan):
    kind = "normalize"


class WeightsPlan(StagePlan):
    kind = "weights"
    arm: str
    weights: str
    """Published weights by name, which also names the encoder."""
    random: bool
    file: str | None
    """Takes their place: a checkpoint, or a folder that `pretrain` wrote."""
    content: str
    stamped: list[Path] = []
    """Packs whose hashes go into the output, so that its arm trains again when they change."""


class PretrainPlan(StagePlan):
    kind = "pretrain"
    arm: str
    seed: int
    architecture: Architecture
    start: Path
    recipe: Pretraining
    method: TaggedPretraining
    pool_fraction: float
    overhead: bool
    repeats: int = 1
    """With seeds that count up from `seed`."""
    fetched: dict[Literal["start", "teacher"], WeightsPlan] = {}
    """What only this training needs. As stages, DVC would make every pre-training depend on them."""


class Labels(Record):
    weak: bool
    crf_loss: CrfLoss | None
    budget: int | None
    """The percentage of the training labels that is used, in a study that varies it."""


class FinetunePlan(StagePlan):
    kind = "finetune"
    arm: str
    factors: dict[str, str | int]
    seed: int
    architecture: Architecture
    start: Path
    recipe: Finetuning
    method: TaggedFinetuning
    labels: Labels
    scale: Scale
    magnify: float
    overhead: bool
    start_repeat: int = 0
    """Which of its pre-training's repeats it starts from."""

    @property
    def stored_scale(self) -> Scale:
        """For images as they are packed, which is at `data.scale` already."""
        return Scale(factor=self.magnify) if self.scale.factor else self.scale


class TeachPlan(StagePlan):
    kind = "teach"
    trainings: list[FinetunePlan]
    """Those with all labels, of which the best on validation is the teacher."""
    confidence: float
    images: int | None
    seed: int


class ScorePlan(StagePlan):
    kind = "score"
    trainings: list[FinetunePlan]
    postprocess: bool


class AggregatePlan(StagePlan):
    kind = "aggregate"
    title: str
    trainings: list[Path]
    pretrainings: dict[str, Path]
    baseline: str | None
    deselected: list[str]
    remarks: list[str]
    length_settings: dict[str, str]
    """By the name of an arm, the setting that makes it train for longer."""
    int8: bool
    shown_settings: dict[str, object]


def read_plan(kind: str, file: Path) -> StagePlan:
    (plan_type,) = (plan_type for plan_type in StagePlan.__subclasses__() if plan_type.kind == kind)
    return plan_type.read(file)
