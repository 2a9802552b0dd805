"""What all studies share: their first and last stages, the user's own arms, and how an arm becomes plans."""

import re
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, model_validator

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import CARD_FILE, Architecture, PretrainedCard, Scale
from thriftseg.formats.picked import read_picked
from thriftseg.formats.records import Record
from thriftseg.methods.method import PretrainingMethod
from thriftseg.models.published import encoder_of, imagenet_weights
from thriftseg.runtime import workspace
from thriftseg.runtime.workspace import IMAGES, MASKS, OWN_ARMS, POOL, PSEUDO_LABELS, RUNS, WEAK_LABELS
from thriftseg.settings.data import DataSettings
from thriftseg.settings.parsing import overlay
from thriftseg.settings.recipes import CrfLoss, Finetuning
from thriftseg.settings.values import Seeds
from thriftseg.studies import plans
from thriftseg.studies.arms import Arm, Typed, method_of, part, read_arm
from thriftseg.studies.content_hash import content_hash
from thriftseg.studies.graph import Axis, Fields, Group, plans_of

Profile = Literal["demo", "quick", "paper"]
BUILT_IN_SOURCES = ("demo", "voc")
BUILT_IN_WEAK_LABELS = (None, "scribbles", "clicks", "scribblesup")
LABELLED = IMAGES, MASKS
OWN_WEIGHTS = OWN_ARMS / "{arm}/weights"
DEFAULT_ZOOM = (0.75, 1.33)


def _without_nulls(value: object) -> object:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


class Weights(Record):
    files: Annotated[dict[str, str], BeforeValidator(_without_nulls)] = {}
    """Local copies of published weights, by the name of their arm."""


class Seeded(Record):
    seeds: Seeds


class Study(Record):
    title: ClassVar[str]
    default_arms: ClassVar[dict[str, Typed]]
    """Written as the user's `arms` are."""
    weights_names: ClassVar[tuple[str, ...]]
    """The arms that `weights.files` may name."""
    pretrains: ClassVar[bool] = False
    cross_validates: ClassVar[bool] = False

    study: str
    profile: Profile
    data: DataSettings
    weights: Weights = Weights()
    arms: dict[str, Annotated[Typed, BeforeValidator(_without_nulls)]] = {}
    finetune: Seeded
    crf_loss: CrfLoss | None = None
    postprocess: bool = False
    int8: bool = True

    @abstractmethod
    def arm_defaults(self, name: str, typed: Typed) -> Typed:
        """The study's settings for all that an arm leaves unsaid."""

    @abstractmethod
    def training_groups(self, listed: bool) -> list[Group]:
        """The stages between `split` and `score`, in running order."""

    @abstractmethod
    def deselected(self) -> list[str]: ...

    def baseline(self) -> str | None:
        """The arm that the others are compared with."""
        return None

    def remarks(self) -> list[str]:
        """What its intervals leave out."""
        return []

    def section_of(self, arm: str) -> str:
        """Where in params.yaml the training of one of the study's arms is set."""
        return "finetune"

    def _length_setting(self, plan: plans.FinetunePlan) -> str:
        arm = str(next(iter(plan.factors.values())))
        section = f"arms.{arm}" if arm in self.arms else self.section_of(arm)
        return f"{section}.{'steps' if plan.recipe.steps else 'epochs'}"

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for name in self.arms:  # it becomes part of paths and commands
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,59}", name):
                raise ValueError(f"arms: {name!r} should be a letter and then up to 59 letters, digits, - or _")
        if self.data.folds and not self.cross_validates:
            raise ValueError(f"data.folds: the study `{self.study}` does not cross-validate; set it to `none`")
        if taken := set(self.arms) & set(self.default_arms):
            raise ValueError(f"arms.{min(taken)}: the study has an arm of that name; choose another")
        if unknown := set(self.weights.files) - {*self.weights_names, *self.arms}:
            raise ValueError(f"weights.files: {min(unknown)} is not one of {', '.join(self.weights_names)}")
        return self

    def arm(self, name: str, **changes: Any) -> Arm:
        typed = (self.default_arms | self.arms)[name] | changes
        if name in self.weights.files:
            typed = typed | {"weights": self.weights.files[name]}
        if _is_path(typed.get("weights")) and (card := workspace.resolve(typed["weights"]) / CARD_FILE).exists():
            typed = {"encoder": PretrainedCard.read(card).encoder} | typed
        if issubclass(method_of(name, typed), PretrainingMethod) and not self.pretrains:
            raise ThriftsegError(f"params.yaml: arms.{name}: only the study `pretraining` pre-trains")
        arm = read_arm(name, overlay(self.arm_defaults(name, typed), typed))
        if name in self.arms and PSEUDO_LABELS in arm.method.reads:
            raise ThriftsegError(f"params.yaml: arms.{name}: only few-labels' section `student` gets pseudo-labels")
        return arm

    def own_paths(self) -> dict[str, str]:
        """The user's data that the study reads, by the setting that names it."""
        paths = {} if self.data.source in BUILT_IN_SOURCES else {"data.source": self.data.source}
        if self.data.weak_labels not in BUILT_IN_WEAK_LABELS:
            paths["data.weak_labels"] = str(self.data.weak_labels)
        login_only = Path(self.data.archives, "VOC2012test.tar")
        if self.data.source == "voc" and workspace.resolve(login_only).exists():
            paths["data.archives"] = str(login_only)
        return paths

    def needs_pool(self) -> bool:
        trainings = plans_of(plans.FinetunePlan, self.training_groups(listed=False))
        return self.pretrains or any(POOL in plan.method.reads for plan in trainings)

    def stages(self) -> dict[str, plans.StagePlan]:
        """Each stage's plan by its name, in running order."""
        return {name: plan for group in self.groups() for name, plan in group.plans().items()}

    def groups(self, listed: bool = False) -> list[Group]:
        training = self.training_groups(listed)
        trained = list(dict.fromkeys(group.out.parent for group in training if group.kind is plans.FinetunePlan))

        def download() -> Fields:
            return {"data": self.data, "content": [content_hash(*path) for path in self.own_paths().items()]}

        def split() -> Fields:
            picked = sorted(read_picked(workspace.resolve(workspace.PICKED)))
            return {"data": self.data, "needs_pool": self.needs_pool(), "picked": picked}

        def score() -> Fields:
            if not (trainings := plans_of(plans.FinetunePlan, training)):
                raise ThriftsegError("params.yaml: no arm is left to train")
            return {"trainings": trainings, "postprocess": self.postprocess}

        def aggregate() -> Fields:
            shown = self.model_dump(mode="json", exclude={"data": {"mirror"}})  # a mirror may hold a password
            return {
                "title": self.title,
                "trainings": [plan.out for plan in plans_of(plans.FinetunePlan, training)],
                "pretrainings": {plan.arm: plan.out for plan in plans_of(plans.PretrainPlan, training)},
                "baseline": self.baseline(),
                "deselected": self.deselected() + [n for n in self.arms if self.arm(n).settings.runs == "none"],
                "remarks": self.remarks(),
                "length_settings": {
                    plan.arm: self._length_setting(plan) for plan in plans_of(plans.FinetunePlan, training)
                },
                "int8": self.int8,
                "shown_settings": shown | {"arms": {name: self.arm(name).in_force for name in self.arms}},
            }

        reported = [workspace.NOTES, workspace.SCORED, *trained]
        return [
            Group("download", plans.DownloadPlan, workspace.RECEIPT, [], download),
            Group("split", plans.SplitPlan, workspace.PACKS, [workspace.RECEIPT, workspace.KEPT_SPLITS], split),
            *training,
            Group("score", plans.ScorePlan, workspace.SCORED, [*LABELLED, *trained], score),
            Group("aggregate", plans.AggregatePlan, workspace.RESULTS, reported, aggregate),
        ]

    def own_groups(self, finetuning: Callable[..., Fields], axes: dict[str, Axis], *between: Group) -> list[Group]:
        """The stages of the user's arms. DVC can't see which packs each reads, so its first stage stamps those."""

        def weights(arm: str) -> Fields:
            own, typed = self.arm(arm), self.arms[arm]
            weak = typed.get("supervision", "pce" if "supervision" in axes else "full") != "full"
            stamped = [*own.method.reads, *[WEAK_LABELS] * weak]
            return None if own.settings.runs == "none" else self.weights_fields(own) | {"stamped": stamped}

        packs = [POOL, WEAK_LABELS, *[workspace.NORMALISATION] * self.pretrains]
        reads = [*LABELLED, *(group.out for group in between)]
        return [
            Group("arm_weights", plans.WeightsPlan, OWN_WEIGHTS, packs, weights, self.own_axis()),
            *between,
            Group(
                "arm", plans.FinetunePlan, RUNS / "arm-{key}", reads, finetuning, self.own_axis() | axes, OWN_WEIGHTS
            ),
        ]

    def seed_axis(self) -> dict[str, Axis]:
        return {"seed": Axis(self.finetune.seeds, "finetune.seeds")}

    def own_axis(self) -> dict[str, Axis]:
        return {"arm": Axis(list(self.arms), "arms")}

    def weights_fields(self, arm: Arm) -> dict[str, Any]:
        return self.fields_of_weights(arm.name, arm.settings.encoder, arm.settings.weights)

    def fields_of_weights(self, name: str, encoder: str, weights: str) -> dict[str, Any]:
        file = weights if _is_path(weights) else None
        setting = f"weights.files.{name}" if name in self.weights.files else f"arms.{name}.weights"
        return {
            "arm": name,
            "weights": imagenet_weights(encoder),
            "random": weights == "random",
            "file": file,
            "content": content_hash(setting, file) if file else "",
        }

    def finetuning_fields(
        self, arm: Arm, name: str, factors: dict[str, str], seed: int, budget: int | None = None
    ) -> Fields:
        """`name` and `factors` are what the report calls the run, and arranges it by."""
        seeds = self.finetune.seeds
        settings, full = arm.settings, budget in (None, 100)
        if not {"all": True, "full": full, "single": full and seed == seeds[0], "none": False}[settings.runs]:
            return None
        weak, crf_loss = settings.supervision != "full", settings.supervision == "pce_crf" or settings.crf
        if weak and not self.data.weak_labels:
            raise ThriftsegError(f"params.yaml: {arm.name}: {settings.supervision} needs data.weak_labels")
        if crf_loss and not self.crf_loss:
            raise ThriftsegError(f"params.yaml: {arm.name}: the CRF loss needs the section crf_loss")
        scale, side = self.data.scale, round((settings.short_side or settings.size) * settings.magnify)
        zoom = settings.zoom or (DEFAULT_ZOOM if scale else None)  # resized crops would undo `data.scale`
        return {
            "arm": name + ("" if full else f"-{budget}%"),
            "factors": factors,
            "seed": seed,
            "architecture": Architecture(
                network=settings.network, encoder=encoder_of(settings.encoder), decoder=settings.decoder
            ),
            "recipe": part(Finetuning, settings).model_copy(update={"zoom": zoom}),
            "method": arm.method,
            "labels": plans.Labels(weak=weak, crf_loss=self.crf_loss if crf_loss else None, budget=budget),
            "scale": Scale(factor=scale * settings.magnify) if scale else Scale(short_side=side),
            "magnify": settings.magnify,
            "overhead": self.data.overhead,
        }


def _is_path(weights: object) -> bool:
    return isinstance(weights, str) and weights not in ("published", "random")
