"""Study 1: does self-supervised pre-training on unlabelled images help segmentation?"""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from thriftseg import workspace
from thriftseg.models.card import Architecture
from thriftseg.models.published import encoder_of, imagenet_weights
from thriftseg.plan.encoder_names import EncoderName
from thriftseg.plan.recipes import BarlowTwins, Corruption, Cutout, Rate, Reconstruction, Segmentation, Share
from thriftseg.plan.stages import FinetunePlan, NormalizePlan, PretrainPlan, StagePlan, WeightsPlan
from thriftseg.plan.study import Names, Profile, Seeds, Study, unless_skipped
from thriftseg.records import Record

Arm = Literal["none", "imagenet", "barlow", "orig", "cc", "has"]
CORRUPTIONS: tuple[Corruption, ...] = get_args(Corruption)
START = workspace.PRETRAINED / "start"


class Pretrain(Record):
    corruption: Annotated[Names[Corruption], BeforeValidator(lambda v: list(CORRUPTIONS) if v == "all" else v)] = list(
        CORRUPTIONS
    )
    seed: int = Field(default=0, ge=0, lt=2**31)
    start: Literal["random", "imagenet"] = "random"
    pool_fraction: Share = 1.0
    cutout: Cutout = Cutout()
    reconstruction: Reconstruction
    barlow: BarlowTwins


class Finetune(Segmentation):
    seeds: Seeds
    imagenet_encoder_rate: Rate
    """Replaces `encoder_rate` where the encoder descends from ImageNet weights, which a high rate would erase."""


SHORT_FINETUNING = {
    "optimiser": "adamw",
    "learning_rate": 2e-3,
    "encoder_rate": 1e-3,
    "imagenet_encoder_rate": 1e-4,
    "weight_decay": 0.01,
    "loss": "both",
    "batch_size": 16,
}


class PretrainingStudy(Study):
    title = "Which pre-training gives the best segmentation model?"
    baseline = "none"
    profiles: ClassVar[dict[Profile, dict[str, Any]]] = {
        "demo": {
            "data": {"source": "demo", "pool_side": 96},
            "encoder": "resnet18",
            "pretrain": {
                "cutout": {"sides": [2, 8], "cells": [4, 12]},
                "reconstruction": {
                    **{"epochs": 8, "batch_size": 16, "size": 64, "validations": 4},
                    **{"optimiser": "adam", "learning_rate": 1e-3},
                },
                "barlow": {
                    **{"epochs": 8, "batch_size": 32, "size": 48, "validations": 4, "projector": [256, 256, 256]},
                    **{"optimiser": "lars", "learning_rate": 0.8, "weight_decay": 1e-6, "final_rate": 0.001},
                },
            },
            "finetune": {**SHORT_FINETUNING, "imagenet_encoder_rate": 5e-4, "epochs": 30, "size": 64, "validations": 5},
        },
        "quick": {
            "data": {"source": "voc", "voc_protocol": "2007", "pool_side": 192},
            "encoder": "resnet34",
            "pretrain": {
                "cutout": {"sides": [2, 12], "cells": [4, 16]},
                "reconstruction": {
                    **{"epochs": 8, "batch_size": 32, "size": 96, "validations": 8},
                    **{"optimiser": "adam", "learning_rate": 1e-3},
                },
                "barlow": {
                    **{"epochs": 8, "batch_size": 64, "size": 96, "validations": 8, "projector": [1024, 1024, 1024]},
                    **{"optimiser": "lars", "learning_rate": 2.0, "weight_decay": 1e-6, "final_rate": 0.001},
                },
            },
            "finetune": {**SHORT_FINETUNING, "epochs": 30, "size": 128, "validations": 6},
        },
        "paper": {
            "data": {"source": "voc", "voc_protocol": "2012", "pool_side": 384},
            "encoder": "resnet34",
            "pretrain": {
                "reconstruction": {
                    **{"epochs": 1000, "batch_size": 128, "size": 256, "validations": 1000, "warmup": 0.01},
                    **{"optimiser": "adam", "learning_rate": 3e-3},
                },
                "barlow": {
                    **{"epochs": 1000, "batch_size": 256, "size": 224, "validations": 1000, "warmup": 0.01},
                    **{"optimiser": "lars", "learning_rate": 0.2, "weight_decay": 1e-6, "final_rate": 0.001},
                    "projector": [4096, 4096, 4096],
                },
            },
            "finetune": {
                **{"epochs": 500, "batch_size": 128, "size": 256, "validations": 500, "warmup": 0.02},
                **{"optimiser": "adam", "learning_rate": 3e-3, "encoder_rate": 3e-3, "imagenet_encoder_rate": 3e-3},
                "loss": "jaccard",
            },
        },
    }

    skip: Names[Arm] = []
    encoder: EncoderName
    pretrain: Pretrain
    finetune: Finetune

    @model_validator(mode="after")
    def _leaves_an_arm(self) -> Self:
        if len(self.deselected()) == len(get_args(Arm)):
            raise ValueError("skip: no arm is left to train")
        if unknown := set(self.weights.files) - {"imagenet"}:
            raise ValueError(f"weights.files: this study loads only `imagenet`, not {', '.join(sorted(unknown))}")
        return self

    def needs_pool(self) -> bool:
        return True

    def deselected(self) -> list[str]:
        dropped = {*self.skip, *(set(CORRUPTIONS) - set(self.pretrain.corruption))}
        return [arm for arm in get_args(Arm) if arm in dropped]

    def training_stages(self) -> dict[str, StagePlan]:
        deselected = self.deselected()
        imagenet = self.published_weights("imagenet", imagenet_weights(self.encoder))
        random = WeightsPlan(out=workspace.PRETRAINED / "none", arm="none", encoder=imagenet.encoder, weights=None)
        stages = {
            "normalize": NormalizePlan(out=workspace.NORMALISATION),
            "weights@none": unless_skipped(random, "none" not in deselected),
            "weights@imagenet": unless_skipped(imagenet, "imagenet" not in deselected),
            # Apart from the arm's, so that deselecting that arm retrains nothing.
            "weights@start": unless_skipped(
                imagenet.model_copy(update={"out": START}), self.pretrain.start == "imagenet"
            ),
        }
        for arm in ("barlow", *CORRUPTIONS):
            stages[f"pretrain@{arm}"] = unless_skipped(self._pretraining(arm), arm not in deselected)
        for arm in get_args(Arm):
            for seed in self.finetune.seeds:
                stages[f"finetune@{arm}-{seed}"] = unless_skipped(self._finetuning(arm, seed), arm not in deselected)
        return stages

    def _pretraining(self, arm: Any) -> PretrainPlan:
        settings = self.pretrain
        barlow = arm == "barlow"
        corruption = ("cc" if settings.barlow.cutout else None) if barlow else arm
        # Only what this arm reads, so that another arm's setting doesn't retrain it.
        read = {"cc": {"sides", "share", "shape", "placement"}, "has": {"cells", "share"}}.get(str(corruption), set())
        return PretrainPlan(
            out=workspace.PRETRAINED / arm,
            arm=arm,
            encoder=encoder_of(self.encoder),
            start=START if settings.start == "imagenet" else None,
            seed=settings.seed,
            pool_fraction=settings.pool_fraction,
            overhead=self.data.overhead,
            recipe=settings.barlow if barlow else settings.reconstruction,
            corruption=corruption,
            cutout=Cutout(**settings.cutout.model_dump(include=read)),
        )

    def _finetuning(self, arm: str, seed: int) -> FinetunePlan:
        recipe = self.finetune.model_dump(include=set(Segmentation.model_fields))
        if arm == "imagenet" or (arm != "none" and self.pretrain.start == "imagenet"):
            recipe["encoder_rate"] = self.finetune.imagenet_encoder_rate
        return FinetunePlan(
            out=workspace.RUNS / f"{arm}-{seed}",
            arm=arm,
            factors={"init": arm},
            seed=seed,
            architecture=Architecture(network="unet", encoder=encoder_of(self.encoder)),
            start=workspace.PRETRAINED / arm,
            recipe=Segmentation(**recipe),
            scale=self.data.scale,
            overhead=self.data.overhead,
        )
