"""Study 2: how close do scribbles get to full masks, and how much does the encoder's pre-training matter?"""

from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from thriftseg import workspace
from thriftseg.models.card import CARD_FILE, Architecture, PretrainedCard
from thriftseg.plan.content import content_hash
from thriftseg.plan.recipes import BatchSize, CrfLoss, Rate, Segmentation
from thriftseg.plan.stages import FinetunePlan, Skip, StagePlan, WeightsPlan
from thriftseg.plan.study import Names, Profile, Seeds, Study
from thriftseg.records import Record

Encoder = Literal["rotnet", "deepercluster", "vgg16", "resnet50", "swsl", "resnet18", "own"]
Supervision = Literal["pce", "pce_crf", "full"]
PUBLISHED = {
    "rotnet": "rotnet",
    "deepercluster": "deepercluster",
    "vgg16": "vgg16_bn.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
    "swsl": "resnet50.fb_swsl_ig1b_ft_in1k",
    "resnet18": "resnet18.a1_in1k",
}


class VggRecipe(Record):
    """What differs for the VGG16 encoders."""

    batch_size: BatchSize
    learning_rate: Rate
    encoder_rate: Rate


class Finetune(Segmentation):
    seeds: Seeds
    vgg: VggRecipe


PUBLISHED_FINETUNING = {
    **{"optimiser": "sgd", "weight_decay": 5e-4, "decay": "poly", "final_rate": 0, "warmup": 0},
    **{"loss": "cross_entropy", "batch_size": 6, "learning_rate": 0.01, "encoder_rate": 0.001},
    "vgg": {"batch_size": 8, "learning_rate": 0.07, "encoder_rate": 0.007},
}
CRF_LOSS = {"weight": 1.5, "start": 0.5, "sigma_rgb": 15, "sigma_xy": 0.195}


class ScribblesStudy(Study):
    title = "How close do weak labels get to full masks?"
    profiles: ClassVar[dict[Profile, dict[str, Any]]] = {
        "demo": {
            "data": {"source": "demo", "weak_labels": "scribbles"},
            "encoders": ["resnet18"],
            "finetune": {
                **PUBLISHED_FINETUNING,
                **{"epochs": 20, "size": 64, "zoom": [0.8, 1.25], "validations": 4},
                # SGD at the published rates hardly moves this encoder's weights.
                **{"optimiser": "adamw", "learning_rate": 2e-3, "encoder_rate": 5e-4},
            },
            "crf_loss": CRF_LOSS,
        },
        "quick": {
            "data": {"source": "voc", "voc_protocol": "2007", "weak_labels": "scribbles"},
            "encoders": ["resnet50"],
            "finetune": {
                **PUBLISHED_FINETUNING,
                **{"epochs": 12, "size": 160, "zoom": [0.75, 1.33], "validations": 1},
            },
            "crf_loss": CRF_LOSS,
        },
        "paper": {
            "data": {
                **{"source": "voc", "voc_protocol": "2012-aug", "weak_labels": "scribblesup"},
                **{"train_images": 1000, "scale": 1.0},
            },
            "encoders": ["rotnet", "deepercluster", "vgg16", "resnet50", "swsl"],
            "finetune": {**PUBLISHED_FINETUNING, "epochs": 60, "size": 513, "zoom": [0.5, 2.0], "validations": 12},
            "crf_loss": CRF_LOSS,
        },
    }

    encoders: Names[Encoder] = Field(min_length=1)
    supervision: Names[Supervision] = Field(default=list(get_args(Supervision)), min_length=1)
    network: Literal["deeplab", "unet"] = "deeplab"
    finetune: Finetune
    crf_loss: CrfLoss
    postprocess: bool = True

    @model_validator(mode="after")
    def _names_its_files(self) -> Self:
        if "own" in self.encoders and "own" not in self.weights.files:
            raise ValueError("encoders: `own` needs weights.files.own, a folder that the pre-training study wrote")
        if unknown := set(self.weights.files) - set(get_args(Encoder)):
            raise ValueError(f"weights.files: {', '.join(sorted(unknown))} is not one of the encoders")
        return self

    def needs_pool(self) -> bool:
        return False

    def deselected(self) -> list[str]:
        return [name for name in get_args(Supervision) if name not in self.supervision]

    def training_stages(self) -> dict[str, StagePlan]:
        starts = {name: self._weights(name) for name in self.encoders}
        stages: dict[str, StagePlan] = {
            f"weights@{name}": starts.get(name) or Skip(out=workspace.PRETRAINED / name) for name in get_args(Encoder)
        }
        for name in get_args(Encoder):
            for supervision in get_args(Supervision):
                for seed in self.finetune.seeds:
                    run = f"{name}-{supervision}-{seed}"
                    stages[f"finetune@{run}"] = (
                        self._finetuning(starts[name], supervision, seed)
                        if name in starts and supervision in self.supervision
                        else Skip(out=workspace.RUNS / run)
                    )
        return stages

    def _weights(self, name: str) -> WeightsPlan:
        if name in PUBLISHED:
            return self.published_weights(name, PUBLISHED[name])
        folder = self.weights.files[name]
        content = content_hash(f"weights.files.{name}", folder)
        encoder = PretrainedCard.read(workspace.resolve(folder) / CARD_FILE).encoder
        return WeightsPlan(
            out=workspace.PRETRAINED / name, arm=name, encoder=encoder, weights=None, file=folder, content=content
        )

    def _finetuning(self, start: WeightsPlan, supervision: str, seed: int) -> FinetunePlan:
        recipe = self.finetune.model_dump(include=set(Segmentation.model_fields))
        if start.encoder.startswith("vgg"):
            recipe |= self.finetune.vgg.model_dump()
        arm = f"{start.arm}-{supervision}"
        return FinetunePlan(
            out=workspace.RUNS / f"{arm}-{seed}",
            arm=arm,
            factors={"encoder": start.arm, "supervision": supervision},
            seed=seed,
            architecture=Architecture(network=self.network, encoder=start.encoder),
            start=start.out,
            recipe=Segmentation(**recipe),
            scale=self.data.scale,
            overhead=self.data.overhead,
            weak=supervision != "full",
            crf_loss=self.crf_loss if supervision == "pce_crf" else None,
            postprocess=self.postprocess,
        )
