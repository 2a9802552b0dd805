"""Study 2: how close do scribbles get to full masks, and how much does the encoder's pre-training matter?"""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from thriftseg.formats.records import Record
from thriftseg.methods.frozen.settings import Frozen
from thriftseg.models.published import encoder_of
from thriftseg.runtime.workspace import PRETRAINED, RUNS, WEAK_LABELS
from thriftseg.settings.recipes import CrfLoss, Finetuning
from thriftseg.settings.values import BatchSize, Names, Rate
from thriftseg.studies.arms import Supervision, Typed, method_of, values_for
from thriftseg.studies.encoder_names import family_of
from thriftseg.studies.graph import Axis, Fields, Group
from thriftseg.studies.plans import FinetunePlan, WeightsPlan
from thriftseg.studies.study import LABELLED, Seeded, Study

ARMS: dict[str, Typed] = {
    "rotnet": {"encoder": "rotnet"},
    "deepercluster": {"encoder": "deepercluster"},
    "vgg16": {"encoder": "vgg16_bn.tv_in1k"},
    "resnet50": {"encoder": "resnet50.tv_in1k"},
    "swsl": {"encoder": "resnet50.fb_swsl_ig1b_ft_in1k"},
    "resnet18": {"encoder": "resnet18.a1_in1k"},
    "dinov2": {"encoder": "vit_small_patch14_dinov2", "method": "frozen"},
    "own": {},
}


class VggRecipe(Record):
    """What differs for the VGG16 encoders."""

    batch_size: BatchSize
    learning_rate: Rate
    encoder_rate: Rate


class Finetune(Finetuning, Seeded):
    vgg: VggRecipe
    dinov2: Finetuning
    """Replaces the rest for every frozen encoder."""


class ScribblesStudy(Study):
    title = "How close do weak labels get to full masks?"
    default_arms, weights_names = ARMS, tuple(ARMS)

    encoders: Names[Literal[tuple(ARMS)]]  # type: ignore[valid-type]
    supervision: Names[Supervision] = Field(min_length=1)
    network: Literal["deeplab", "unet"]
    finetune: Finetune
    crf_loss: CrfLoss

    @model_validator(mode="after")
    def _names_its_files(self) -> Self:
        if "own" in self.encoders and "own" not in self.weights.files:
            raise ValueError("encoders: `own` needs weights.files.own, a folder that the pre-training study wrote")
        return self

    def deselected(self) -> list[str]:
        return [name for name in get_args(Supervision) if name not in self.supervision]

    def arm_defaults(self, name: str, typed: Typed) -> Typed:
        encoder = str(typed.get("encoder"))
        network = "foundation" if family_of(encoder) == "transformer" else self.network
        vgg = self.finetune.vgg.model_dump() if encoder_of(encoder).startswith("vgg") else {}
        section = self.finetune.dinov2 if issubclass(method_of(name, typed), Frozen) else self.finetune
        return values_for(Finetuning, section) | vgg | {"network": network}

    def section_of(self, arm: str) -> str:
        return "finetune.dinov2" if arm == "dinov2" else "finetune"

    def training_groups(self, listed: bool) -> list[Group]:
        # Where the profile chooses the encoders, DVC can't know which, so each gets its stages.
        encoders = {"arm": Axis(list(ARMS), "encoders" if listed else None)}
        axes = {"supervision": Axis(get_args(Supervision), "supervision" if listed else None)} | self.seed_axis()
        start, reads = PRETRAINED / "{arm}", [*LABELLED, WEAK_LABELS]
        return [
            Group("weights", WeightsPlan, start, [], self._weights, encoders),
            Group("finetune", FinetunePlan, RUNS / "{key}", reads, self._finetuning, encoders | axes, start),
            *self.own_groups(self._finetuning, axes),
        ]

    def _weights(self, arm: str) -> Fields:
        return self.weights_fields(self.arm(arm)) if arm in self.encoders else None

    def _finetuning(self, arm: str, supervision: str, seed: int) -> Fields:
        only = self.arms.get(arm, {}).get("supervision", supervision)
        if arm not in (*self.encoders, *self.arms) or supervision not in self.supervision or supervision != only:
            return None
        factors = {"encoder": arm, "supervision": supervision}
        return self.finetuning_fields(self.arm(arm, supervision=supervision), f"{arm}-{supervision}", factors, seed)
