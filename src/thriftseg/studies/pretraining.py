"""Study 1: does self-supervised pre-training on unlabelled images help segmentation?"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import Architecture
from thriftseg.formats.records import Record
from thriftseg.methods.barlow.settings import BarlowTwins
from thriftseg.methods.distill.settings import Distill
from thriftseg.methods.method import PretrainingMethod
from thriftseg.methods.reconstruction.settings import Corruption, Cutout
from thriftseg.models.published import encoder_of
from thriftseg.runtime.workspace import NORMALISATION, OWN_ARMS, POOL, PRETRAINED, RUNS
from thriftseg.settings.recipes import Finetuning, Pretraining
from thriftseg.settings.values import Budgets, Count, Names, Rate, Share
from thriftseg.studies.arms import Typed, method_of, part, values_for
from thriftseg.studies.encoder_names import EncoderName, family_of
from thriftseg.studies.graph import Axis, Fields, Group, plans_of
from thriftseg.studies.plans import FinetunePlan, NormalizePlan, PretrainPlan, WeightsPlan
from thriftseg.studies.study import LABELLED, OWN_WEIGHTS, Seeded, Study

CORRUPTIONS: list[Corruption] = list(get_args(Corruption))
ARMS: dict[str, Typed] = {
    "none": {"weights": "random"},
    "imagenet": {},
    "barlow": {"method": "barlow"},
    **{name: {"method": "reconstruction", "pretrain": {"corruption": name}} for name in CORRUPTIONS},
    "distill": {"method": "distill"},
}
Start = Literal["random", "imagenet"]


class ReconstructionSection(Pretraining):
    hidden_only: bool


class BarlowSection(Pretraining, BarlowTwins):
    cutout: bool  # type: ignore[assignment]  # the sizes stand in pretrain.cutout


class DistillSection(Pretraining, Distill):
    enabled: bool
    start: Start


class Pretrain(Record):
    corruption: Annotated[Names[Corruption], BeforeValidator(lambda value: CORRUPTIONS if value == "all" else value)]
    seed: int = Field(ge=0, lt=2**31)
    repeats: Count
    """How many times each is run, with seeds of their own."""
    start: Start
    pool_fraction: Share
    cutout: Cutout
    reconstruction: ReconstructionSection
    barlow: BarlowSection
    distill: DistillSection


class Finetune(Finetuning, Seeded):
    budgets: Budgets
    imagenet_encoder_rate: Rate
    """Replaces `encoder_rate` where the encoder descends from ImageNet weights, which a high rate would erase."""


class PretrainingStudy(Study):
    title = "Which pre-training gives the best segmentation model?"
    default_arms, weights_names, pretrains = ARMS, ("imagenet", "teacher"), True

    skip: Names[Literal[tuple(ARMS)]]  # type: ignore[valid-type]
    encoder: EncoderName
    pretrain: Pretrain
    finetune: Finetune

    def baseline(self) -> str:
        return "none"

    def deselected(self) -> list[str]:
        dropped = {*self.skip, *(set(CORRUPTIONS) - set(self.pretrain.corruption))}
        return [name for name in ARMS if name in dropped and self._is_offered(name)]

    def _is_offered(self, arm: str) -> bool:
        return arm != "distill" or self.pretrain.distill.enabled

    def _runs(self, arm: str) -> bool:
        return self._is_offered(arm) and arm not in self.deselected()

    def remarks(self) -> list[str]:
        pretrainings = plans_of(PretrainPlan, self.training_groups(listed=False))
        seeds = self.finetune.seeds
        shared = [plan.arm for plan in pretrainings if len({seed % plan.repeats for seed in seeds}) < len(seeds)]
        return [
            f"Seeds share a pre-training in {', '.join(shared)}, so the intervals leave out some of its luck. "
            f"pretrain.repeats: {max(seeds) + 1} gives each its own."
        ] * bool(shared)

    def arm_defaults(self, name: str, typed: Typed) -> Typed:
        defaults = values_for(Finetuning, self.finetune) | {"network": "unet", "encoder": self.encoder}
        defaults["runs"] = "all" if name in ARMS else "full"
        if issubclass(method_of(name, typed), PretrainingMethod):
            defaults["pretrain"] = self._pretrain_defaults(typed)
            start = self.pretrain.distill.start if typed["method"] == "distill" else self.pretrain.start
            defaults["weights"] = "random" if start == "random" else "published"
        if (defaults | typed).get("weights") != "random":
            defaults["encoder_rate"] = self.finetune.imagenet_encoder_rate
        return defaults

    def _pretrain_defaults(self, typed: Typed) -> Typed:
        section, given = self.pretrain, typed.get("pretrain")
        shared = section.model_dump(include={"seed", "pool_fraction", "repeats"})
        if typed["method"] == "distill":
            return shared | section.distill.model_dump(exclude={"enabled", "start"})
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
        budgets = {"arm": inits["arm"], "budget": Axis(self.finetune.budgets, "finetune.budgets")} | self.seed_axis()
        out = PRETRAINED / "{arm}"
        pretrain = Group("pretrain", PretrainPlan, out, [POOL, NORMALISATION], self._pretraining)
        own = replace(pretrain, name="arm_pretrain", out=OWN_ARMS / "{arm}/pretrained")
        return [
            Group("normalize", NormalizePlan, NORMALISATION, [POOL]),
            Group("weights", WeightsPlan, out, [NORMALISATION], self._weights, starts),
            replace(pretrain, axes={"arm": Axis(pretrained)}, start=PRETRAINED / "start"),
            Group("finetune", FinetunePlan, RUNS / "{key}", LABELLED, self._finetuning, inits, out),
            Group("budget", FinetunePlan, RUNS / "budget-{key}", LABELLED, self._with_budget, budgets, out),
            *self.own_groups(self._finetuning, self.seed_axis(), replace(own, axes=self.own_axis(), start=OWN_WEIGHTS)),
        ]

    def _weights(self, arm: str) -> Fields:
        if arm == "start":
            return self._start_fields(self.pretrain.start)
        return self.weights_fields(self.arm(arm)) if self._runs(arm) else None

    def _start_fields(self, start: Start) -> dict[str, Any]:
        return self.weights_fields(self.arm("none" if start == "random" else "imagenet"))

    def _pretraining(self, arm: str) -> Fields:
        chosen = self.arm(arm)
        if not chosen.pretraining or not self._runs(arm) or chosen.settings.runs == "none":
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
            "repeats": settings.repeats,
            "fetched": {
                role: WeightsPlan(out=Path(role), inputs=[NORMALISATION], **fields)
                for role, fields in self._fetched(arm, method)
            },
        }

    def _fetched(self, arm: str, method: PretrainingMethod) -> Iterator[tuple[str, dict[str, Any]]]:
        if arm == "distill":
            yield "start", self._start_fields(self.pretrain.distill.start)
        if method.taught_by:
            if family_of(teacher := method.taught_by[0]) != "transformer":
                raise ThriftsegError(f"params.yaml: {arm}: its teacher, {teacher}, is no plain vision transformer")
            file = self.weights.files.get("teacher") if teacher == self.pretrain.distill.teacher else None
            yield "teacher", self.fields_of_weights("teacher", teacher, file or "published")

    def _with_budget(self, arm: str, budget: int, seed: int) -> Fields:
        return self._finetuning(arm, seed, budget) if budget < 100 else None

    def _finetuning(self, arm: str, seed: int, budget: int | None = None) -> Fields:
        chosen = self.arm(arm)
        fields = self.finetuning_fields(chosen, arm, {"init": arm}, seed, budget) if self._runs(arm) else None
        if fields and chosen.pretraining:
            fields["start_repeat"] = seed % chosen.pretraining[0].repeats
            fields |= {"start": OWN_ARMS / arm / "pretrained"} if arm in self.arms else {}
        return fields
