"""Study 3: what is the best model that a few labels can buy, and how many are needed?"""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from thriftseg import workspace
from thriftseg.models.card import Architecture
from thriftseg.models.published import encoder_of, imagenet_weights
from thriftseg.plan.encoder_names import EncoderName
from thriftseg.plan.recipes import Consistency, Count, CrfLoss, Segmentation, Share, Teaching
from thriftseg.plan.stages import FinetunePlan, StagePlan, TeachPlan
from thriftseg.plan.study import Names, Profile, Seeds, Study, unless_skipped
from thriftseg.records import Record

MODELS = ("dinov2", "weak", "unet", "consistency")


class Arm(Segmentation):
    runs: Literal["all", "full", "single", "none"]
    """Every budget and seed; every seed with all labels; the first seed with all labels; or none."""


class Dinov2(Arm):
    encoder: EncoderName = Field(pattern=r"^vit_\w+_dinov2(\.\w+)?$")
    frozen: bool
    views: int = Field(default=2, ge=1, le=8)
    """Mirrored and, for overhead images, turned copies of each image whose features are cached."""


class Unet(Arm):
    encoder: EncoderName = "resnet34"


class ConsistencyArm(Arm, Consistency):
    pass


class Student(Arm, Teaching):
    runs: Literal["full", "single", "none"]
    model: Literal["unet", "dinov2"] = "unet"
    confidence: Share
    pool_images: Count | None = None


class Finetune(Record):
    seeds: Seeds
    budgets: Names[Annotated[int, Field(ge=1, le=100, strict=True)]] = [25, 50, 100]
    dinov2: Dinov2
    unet: Unet
    consistency: ConsistencyArm


ADAMW = {"optimiser": "adamw", "weight_decay": 0.05, "loss": "both", "batch_size": 16, "validations": 1}
FROZEN = {
    **ADAMW,
    **{"runs": "all", "encoder": "vit_small_patch14_dinov2", "frozen": True, "size": 168, "short_side": 336},
    **{"steps": 800, "learning_rate": 4e-3, "encoder_rate": 5e-6, "warmup": 0.02, "label_smoothing": 0.1},
}
UNET = {**ADAMW, "learning_rate": 2e-3, "encoder_rate": 1e-4, "zoom": [0.67, 1.5]}
UNFROZEN = {
    **ADAMW,
    **{"size": 518, "short_side": 518, "zoom": [0.5, 2.0], "validations": 10},
    **{"learning_rate": 2e-4, "encoder_rate": 5e-6, "decay": "poly"},
}
CONSISTENCY = {**UNFROZEN, "runs": "none", "confidence": 0.95, "ema_decay": 0.996}
STUDENT = {**UNET, "runs": "none", "confidence": 0.7, "labelled_share": 0.1}
CRF_LOSS = {"weight": 2.0, "start": 0.2, "sigma_rgb": 15, "sigma_xy": 0.1}


class FewLabelsStudy(Study):
    title = "What is the best model that your labels can buy?"
    baseline = "unet"
    profiles: ClassVar[dict[Profile, dict[str, Any]]] = {
        "demo": {
            "data": {"source": "demo", "pool_side": 96},
            "finetune": {
                "dinov2": {**FROZEN, "steps": 200, "size": 112, "short_side": 168},
                "unet": {**UNET, "runs": "full", "encoder": "resnet18", "steps": 100, "size": 64},
                "consistency": {**CONSISTENCY, "steps": 50, "size": 112, "short_side": 112, "validations": 2},
            },
            "student": {**STUDENT, "runs": "single", "steps": 200, "size": 64},
            "crf_loss": CRF_LOSS,
        },
        "quick": {
            "data": {"source": "voc", "voc_protocol": "2007", "pool_side": 256},
            "finetune": {
                "dinov2": FROZEN,
                "unet": {**UNET, "runs": "single", "steps": 600, "batch_size": 8, "size": 224, "short_side": 256},
                "consistency": {**CONSISTENCY, "steps": 300, "batch_size": 4, "size": 224, "short_side": 336},
            },
            "student": {**STUDENT, "steps": 4500, "size": 192, "short_side": 224, "validations": 6},
            "crf_loss": CRF_LOSS,
        },
        "paper": {
            "data": {"source": "voc", "voc_protocol": "2007", "pool_side": 512},
            "finetune": {
                "dinov2": {**FROZEN, **UNFROZEN, "frozen": False, "steps": 2000},
                "unet": {**UNET, "runs": "all", "steps": 3000, "size": 384, "validations": 10},
                "consistency": {**CONSISTENCY, "runs": "full", "steps": 6000, "batch_size": 8},
            },
            "student": {**STUDENT, "runs": "full", "steps": 20000, "batch_size": 32, "size": 384, "validations": 20},
            "crf_loss": CRF_LOSS,
        },
    }

    finetune: Finetune
    student: Student
    crf_loss: CrfLoss

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        dinov2 = self.finetune.dinov2
        if 100 not in self.finetune.budgets:
            raise ValueError("finetune.budgets: these are percentages of the training labels, and must include 100")
        if all(self._arm(model).runs == "none" for model in MODELS):
            raise ValueError("finetune: every model has `runs: none`")
        if dinov2.views > 2 and not self.data.overhead:
            raise ValueError("finetune.dinov2.views: more than two need `data.overhead: true`")
        if unknown := set(self.weights.files) - {"dinov2", "unet"}:
            raise ValueError(f"weights.files: this study loads `dinov2` and `unet`, not {', '.join(sorted(unknown))}")
        return self

    def needs_pool(self) -> bool:
        return self.student.runs != "none" or self.finetune.consistency.runs != "none"

    def deselected(self) -> list[str]:
        arms = {model: self._arm(model) for model in MODELS if model != "weak"} | {"student": self.student}
        return [name for name, arm in arms.items() if arm.runs == "none"]

    def training_stages(self) -> dict[str, StagePlan]:
        seeds = self.finetune.seeds
        finetunings = {
            f"{model}@{budget}-{seed}": unless_skipped(
                self._finetuning(model, budget, seed),
                self._selects(self._arm(model), budget, seed) and (model != "weak" or bool(self.data.weak_labels)),
            )
            for model in MODELS
            for budget in self.finetune.budgets
            for seed in seeds
        }
        students = {
            f"student@{seed}": unless_skipped(self._student(seed), self._selects(self.student, 100, seed))
            for seed in seeds
        }
        teach = TeachPlan(
            out=workspace.TAUGHT,
            candidates=[p.out for p in finetunings.values() if isinstance(p, FinetunePlan) and p.budget == 100],
            confidence=self.student.confidence,
            images=self.student.pool_images,
            seed=self.data.seed,
            scale=self.data.scale,
        )
        used = {plan.start for plan in (finetunings | students).values() if isinstance(plan, FinetunePlan)}
        starts = [self.published_weights(name, imagenet_weights(self._encoder(name))) for name in ("dinov2", "unet")]
        return {
            **{f"weights@{plan.arm}": unless_skipped(plan, plan.out in used) for plan in starts},
            **finetunings,
            "teach": unless_skipped(teach, self.student.runs != "none"),
            **students,
        }

    def _arm(self, model: str) -> Arm:
        return getattr(self.finetune, "dinov2" if model == "weak" else model)

    def _encoder(self, start: str) -> str:
        return self.finetune.unet.encoder if start == "unet" else self.finetune.dinov2.encoder

    def _selects(self, arm: Arm, budget: int, seed: int) -> bool:
        full = budget == 100
        return {"all": True, "full": full, "single": full and seed == self.finetune.seeds[0], "none": False}[arm.runs]

    def _plan(self, name: str, start: str, arm: Arm, budget: int, seed: int, **rest: Any) -> FinetunePlan:
        return FinetunePlan(
            arm=name if budget == 100 else f"{name}-{budget}%",
            factors={"model": name.removesuffix("-weak"), "supervision": "weak" if rest.get("weak") else "full"},
            seed=seed,
            budget=budget,
            architecture=Architecture(
                network="unet" if start == "unet" else "foundation", encoder=encoder_of(self._encoder(start))
            ),
            start=workspace.PRETRAINED / start,
            recipe=Segmentation(**arm.model_dump(include=set(Segmentation.model_fields))),
            scale=self.data.scale,
            overhead=self.data.overhead,
            **rest,
        )

    def _finetuning(self, model: str, budget: int, seed: int) -> FinetunePlan:
        arm, weak = self._arm(model), model == "weak"
        return self._plan(
            "dinov2-weak" if weak else model,
            "unet" if model == "unet" else "dinov2",
            arm,
            budget,
            seed,
            out=workspace.RUNS / f"{model}-{budget}-{seed}",
            weak=weak,
            crf_loss=self.crf_loss if weak else None,
            frozen_views=arm.views if isinstance(arm, Dinov2) and arm.frozen else None,
            consistency=arm.model_dump(include=set(Consistency.model_fields)) or None,
        )

    def _student(self, seed: int) -> FinetunePlan:
        student = self.student
        teaching = Teaching(labelled_share=student.labelled_share)
        return self._plan(
            "student", student.model, student, 100, seed, out=workspace.STUDENTS / str(seed), teaching=teaching
        )
