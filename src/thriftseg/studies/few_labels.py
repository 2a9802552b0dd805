"""Study 3: what is the best model that a few labels can buy, and how many are needed?"""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import field_validator

from thriftseg.errors import ThriftsegError
from thriftseg.formats.card import DecoderName
from thriftseg.methods.consistency.settings import Consistency
from thriftseg.methods.frozen.settings import Frozen
from thriftseg.methods.student.settings import Student
from thriftseg.runtime.workspace import POOL, PRETRAINED, PSEUDO_LABELS, RUNS, STUDENTS, WEAK_LABELS
from thriftseg.settings.recipes import CrfLoss, Finetuning
from thriftseg.settings.values import Budgets, Count, NoneIs, Share
from thriftseg.studies.arms import Runs, Typed, method_of, values_for
from thriftseg.studies.encoder_names import EncoderName, family_of
from thriftseg.studies.graph import Axis, Fields, Group, plans_of
from thriftseg.studies.plans import FinetunePlan, TeachPlan, WeightsPlan
from thriftseg.studies.study import LABELLED, Seeded, Study

ARMS: dict[str, Typed] = {
    "dinov2": {"network": "foundation"},
    "dinov2-weak": {"network": "foundation", "supervision": "pce_crf", "decoder": "blend"},
    "unet": {"network": "unet"},
    "consistency": {"method": "consistency"},
    "student": {"method": "student"},
}


class Section(Finetuning):
    runs: Runs


class UnetSection(Section):
    encoder: EncoderName


class Dinov2Section(UnetSection, Frozen):
    frozen: bool
    decoder: DecoderName
    crf: bool


class ConsistencySection(Section, Consistency):
    pass


class StudentSection(Section, Student):
    runs: Literal["full", "single", "none"]
    model: Literal["unet", "dinov2"]
    confidence: Share
    pool_images: Annotated[Count | None, NoneIs("all")]


class Finetune(Seeded):
    budgets: Budgets
    dinov2: Dinov2Section
    unet: UnetSection
    consistency: ConsistencySection

    @field_validator("budgets")
    @classmethod
    def _reach_all_labels(cls, budgets: list[int]) -> list[int]:
        if 100 not in budgets:
            raise ValueError("these are percentages of the training labels, and must include 100")
        return budgets


class FewLabelsStudy(Study):
    title = "What is the best model that your labels can buy?"
    default_arms, weights_names, cross_validates = ARMS, ("dinov2", "unet"), True

    finetune: Finetune
    student: StudentSection
    crf_loss: CrfLoss

    def baseline(self) -> str:
        return "linear" if "linear" in self.arms else "unet"

    def section_of(self, arm: str) -> str:
        return arm if arm == "student" else f"finetune.{arm}"

    def deselected(self) -> list[str]:
        return [name for name in ARMS if name != "dinov2-weak" and self.arm(name).settings.runs == "none"]

    def arm_defaults(self, name: str, typed: Typed) -> Typed:
        """From the section that is most like the arm."""
        sections: dict[str, Section] = {"consistency": self.finetune.consistency, "student": self.student}
        if "encoder" in typed:
            transformer = family_of(str(typed["encoder"])) == "transformer"
        elif name == "student":
            transformer = self.student.model == "dinov2"
        else:
            transformer = "decoder" in typed or getattr(method_of(name, typed), "networks", ()) == ("foundation",)
        network = typed.get("network", "foundation" if transformer else "unet")
        model = self.finetune.dinov2 if network == "foundation" else self.finetune.unet
        method = typed.get(
            "method", "frozen" if network == "foundation" and self.finetune.dinov2.frozen else "supervised"
        )
        section = sections.get(str(method), model)
        settings = values_for(Finetuning, section) | values_for(method_of(name, {"method": method}), section)
        runs = section.runs if name in ARMS else "full"
        if network == "foundation":
            settings |= self.finetune.dinov2.model_dump(include={"decoder", "crf"})
            if name not in ARMS and "encoder" not in typed and "dinov2" in self.weights.files:
                settings["weights"] = self.weights.files["dinov2"]
        return settings | {"method": method, "network": network, "encoder": model.encoder, "runs": runs}

    def training_groups(self, listed: bool) -> list[Group]:
        axes = {"budget": Axis(self.finetune.budgets, "finetune.budgets")} | self.seed_axis()

        def group(name: str, arm: str, start: str, *reads: Path) -> Group:
            fields = partial(self._finetuning, arm)
            return Group(
                name, FinetunePlan, RUNS / f"{name}-{{key}}", [*LABELLED, *reads], fields, axes, PRETRAINED / start
            )

        trainings = [
            group("dinov2", "dinov2", "dinov2"),
            group("weak", "dinov2-weak", "dinov2", WEAK_LABELS),
            group("unet", "unet", "unet"),
            group("consistency", "consistency", "dinov2", *Consistency.reads),
            *self.own_groups(self._finetuning, axes),
        ]
        reads = [*LABELLED, *Student.reads, PRETRAINED]
        students = Group("student", FinetunePlan, STUDENTS / "{key}", reads, self._student, self.seed_axis())

        def weights(arm: str) -> Fields:
            used = any(plan.start == PRETRAINED / arm for plan in plans_of(FinetunePlan, [*trainings, students]))
            return self.weights_fields(self.arm(arm)) if used else None

        return [
            Group("weights", WeightsPlan, PRETRAINED / "{arm}", [], weights, {"arm": Axis(self.weights_names)}),
            *trainings,
            Group("teach", TeachPlan, PSEUDO_LABELS, [*LABELLED, POOL, RUNS], partial(self._teaching, trainings)),
            students,
        ]

    def _finetuning(self, arm: str, budget: int, seed: int) -> Fields:
        if arm == "dinov2-weak" and not self.data.weak_labels:
            return None
        chosen = self.arm(arm)
        supervision = "full" if chosen.settings.supervision == "full" else "weak"
        factors = {"model": "dinov2" if arm == "dinov2-weak" else arm, "supervision": supervision}
        return self.finetuning_fields(chosen, arm, factors, seed, budget)

    def _teaching(self, trainings: list[Group]) -> Fields:
        if self.student.runs == "none":
            return None
        if not (teachers := [plan for plan in plans_of(FinetunePlan, trainings) if plan.labels.budget == 100]):
            raise ThriftsegError("params.yaml: student: no other arm is left to teach it")
        student = self.student
        return {
            "trainings": teachers,
            "confidence": student.confidence,
            "images": student.pool_images,
            "seed": self.data.seed,
        }

    def _student(self, seed: int) -> Fields:
        fields = self._finetuning("student", 100, seed)
        return fields and fields | {"start": PRETRAINED / self.student.model}
