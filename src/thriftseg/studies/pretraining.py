"""Study 1: does self-supervised pre-training on unlabelled images help segmentation?"""

from dataclasses import replace
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from thriftseg.formats.card import Architecture
from thriftseg.formats.records import Record
from thriftseg.methods.barlow.settings import BarlowTwins
from thriftseg.methods.method import PretrainingMethod
from thriftseg.methods.reconstruction.settings import Corruption, Cutout
from thriftseg.models.published import encoder_of
from thriftseg.runtime.workspace import NORMALISATION, OWN_ARMS, POOL, PRETRAINED, RUNS
from thriftseg.settings.recipes import Finetuning, Pretraining
from thriftseg.settings.values import Names, Rate, Share
from thriftseg.studies.arms import Typed, method_of, part, values_for
from thriftseg.studies.encoder_names import EncoderName
from thriftseg.studies.graph import Axis, Fields, Group
from thriftseg.studies.plans import FinetunePlan, NormalizePlan, PretrainPlan, WeightsPlan
from thriftseg.studies.study import LABELLED, OWN_WEIGHTS, Seeded, Study

CORRUPTIONS: list[Corruption] = list(get_args(Corruption))
ARMS: dict[str, Typed] = {
    "none": {"weights": "random"},
    "imagenet": {},
    "barlow": {"method": "barlow"},
    **{name: {"method": "reconstruction", "pretrain": {"corruption": name}} for name in CORRUPTIONS},
}


class ReconstructionSection(Pretraining):
    hidden_only: bool


class BarlowSection(Pretraining, BarlowTwins):
    cutout: bool  # type: ignore[assignment]  # the sizes stand in pretrain.cutout


class Pretrain(Record):
    corruption: Annotated[Names[Corruption], BeforeValidator(lambda value: CORRUPTIONS if value == "all" else value)]
    seed: int = Field(ge=0, lt=2**31)
    start: Literal["random", "imagenet"]
    pool_fraction: Share
    cutout: Cutout
    reconstruction: ReconstructionSection
    barlow: BarlowSection


class Finetune(Finetuning, Seeded):
    imagenet_encoder_rate: Rate
    """Replaces `encoder_rate` where the encoder descends from ImageNet weights, which a high rate would erase."""


class PretrainingStudy(Study):
    title = "Which pre-training gives the best segmentation model?"
    default_arms, weights_names, pretrains = ARMS, ("imagenet",), True

    skip: Names[Literal[tuple(ARMS)]]  # type: ignore[valid-type]
    encoder: EncoderName
    pretrain: Pretrain
    finetune: Finetune

    def baseline(self) -> str:
        return "none"

    def deselected(self) -> list[str]:
        dropped = {*self.skip, *(set(CORRUPTIONS) - set(self.pretrain.corruption))}
        return [name for name in ARMS if name in dropped]

    def arm_defaults(self, name: str, typed: Typed) -> Typed:
        defaults = values_for(Finetuning, self.finetune) | {"network": "unet", "encoder": self.encoder}
        if issubclass(method_of(name, typed), PretrainingMethod):
            defaults["pretrain"] = self._pretrain_defaults(typed)
            defaults["weights"] = "random" if self.pretrain.start == "random" else "published"
        if (defaults | typed).get("weights") != "random":
            defaults["encoder_rate"] = self.finetune.imagenet_encoder_rate
        return defaults

    def _pretrain_defaults(self, typed: Typed) -> Typed:
        section, given = self.pretrain, typed.get("pretrain")
        shared = {"seed": section.seed, "pool_fraction": section.pool_fraction}
        if typed["method"] == "barlow":
            cutout = section.cutout.for_corruption("cc").model_dump() if section.barlow.cutout else None
            return shared | section.barlow.model_dump() | {"cutout": cutout}
        if typed["method"] == "reconstruction":
            read = section.cutout.for_corruption(given.get("corruption", "cc") if isinstance(given, dict) else "cc")
            return shared | section.reconstruction.model_dump() | {"cutout": read.model_dump()}
        return shared | values_for(Pretraining, section.reconstruction)

    def training_groups(self, listed: bool) -> list[Group]:
        pretrained = [name for name, typed in ARMS.items() if "method" in typed]
        # `start` is apart from the arms' own weights, so that deselecting one of those retrains nothing.
        starts, inits = {"arm": Axis(["none", "imagenet", "start"])}, {"arm": Axis(list(ARMS))} | self.seed_axis()
        out = PRETRAINED / "{arm}"
        pretrain = Group("pretrain", PretrainPlan, out, [POOL, NORMALISATION], self._pretraining)
        own = replace(pretrain, name="arm_pretrain", out=OWN_ARMS / "{arm}/pretrained")
        return [
            Group("normalize", NormalizePlan, NORMALISATION, [POOL]),
            Group("weights", WeightsPlan, out, [NORMALISATION], self._weights, starts),
            replace(pretrain, axes={"arm": Axis(pretrained)}, start=PRETRAINED / "start"),
            Group("finetune", FinetunePlan, RUNS / "{key}", LABELLED, self._finetuning, inits, out),
            *self.own_groups(self._finetuning, self.seed_axis(), replace(own, axes=self.own_axis(), start=OWN_WEIGHTS)),
        ]

    def _weights(self, arm: str) -> Fields:
        if arm == "start":
            return self.weights_fields(self.arm("none" if self.pretrain.start == "random" else "imagenet"))
        return None if arm in self.deselected() else self.weights_fields(self.arm(arm))

    def _pretraining(self, arm: str) -> Fields:
        chosen = self.arm(arm)
        if not chosen.pretraining or arm in self.deselected() or chosen.settings.runs == "none":
            return None
        settings, method = chosen.pretraining
        return {
            "arm": arm,
            "seed": settings.seed,
            "architecture": Architecture(network="unet", encoder=encoder_of(chosen.settings.encoder)),
            "recipe": part(Pretraining, settings),
            "method": method,
            "pool_fraction": settings.pool_fraction,
            "overhead": self.data.overhead,
        }

    def _finetuning(self, arm: str, seed: int) -> Fields:
        fields = None if arm in self.deselected() else self.finetuning_fields(self.arm(arm), arm, {"init": arm}, seed)
        if fields and arm in self.arms and self.arm(arm).pretraining:
            fields["start"] = OWN_ARMS / arm / "pretrained"
        return fields
