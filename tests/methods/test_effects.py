"""A setting that changes a training's plan must change what is trained. Reaching the plan is not enough."""

import hashlib

import pytest
import timm
import torch

from tests.studies.test_plan import shipped, variations
from thriftseg.pipeline import finetune, pretrain
from thriftseg.pipeline.in_process import own_root, run_study
from thriftseg.pipeline.job import Job
from thriftseg.pipeline.smoke import tiny_params
from thriftseg.runtime.hardware import autocast_dtype
from thriftseg.settings.parsing import assigned, overlay
from thriftseg.studies.params import settings_from
from thriftseg.studies.plans import FinetunePlan, PretrainPlan
from thriftseg.tracking.event_log import EventLog
from thriftseg.training.loop import Trainer
from thriftseg.training.ranks import Ranks

CPU = torch.device("cpu")
VIT = "vit_small_patch14_dinov2"
NO_EFFECT = {
    # As docs/settings.md says.
    *((f"finetune.dinov2.{key}", arm) for key in ("encoder_rate", "zoom") for arm in ("dinov2", "dinov2-weak")),
}
ELSEWHERE = ("profile", "encoder", "encoders", "model", "postprocess", "arms", "repeats")
"""They need other weights, or act on scoring; the studies' own tests cover them."""


def short(*sections, length="epochs"):
    values = f"{length}=5", "warmup=0.3", "weight_decay=0.1", "batch_size=4" if length == "steps" else "batch_size=6"
    return [f"{section}.{value}" for section in sections for value in values]


STUDIES = {
    "pretraining": [
        "encoder=test_resnet",
        "skip=[orig]",
        *short("pretrain.reconstruction", "pretrain.barlow", "finetune"),
    ],
    "scribbles": ["supervision=[pce_crf]", *short("finetune")],
    "few-labels": [
        *("data.weak_labels=scribbles", "finetune.unet.encoder=test_resnet", "finetune.dinov2.short_side=84"),
        *(
            "finetune.consistency.confidence=0.22",
            "student.confidence=0.1",
            "student.labelled_share=0.6",
            "crf_loss.start=0.5",
        ),
        *short("finetune.dinov2", "finetune.unet", "finetune.consistency", "student", length="steps"),
    ],
}


@pytest.fixture(autouse=True)
def shallow_random_networks(monkeypatch):
    def create(name, real=timm.create_model, pretrained=False, **options):
        return real(name, **options | ({"depth": 1, "img_size": 56} if name.startswith(VIT) else {}))

    monkeypatch.setattr(timm, "create_model", create)
    monkeypatch.setattr("thriftseg.models.networks.unet.WIDTHS", (8, 8, 8))


def outcome(plan):
    torch.manual_seed(plan.seed)
    job = Job("stage", "", None, EventLog())
    task = pretrain.build_task(plan) if isinstance(plan, PretrainPlan) else finetune.Tasks(plan, job).build()
    history = Trainer(task, plan.recipe, plan.seed, Ranks(CPU)).fit("", EventLog(), None)
    losses = {name: curve for name, curve in history.curves.items() if name != "train/learning_rate"}
    digest = hashlib.sha256(repr([losses, getattr(task, "card", None)]).encode())
    for tensor in task.state_dict().values():
        digest.update(tensor.contiguous().numpy().tobytes())
    return digest.hexdigest()


@pytest.mark.parametrize("study", STUDIES)
def test_every_setting_changes_each_training_that_it_reaches(study, tmp_path):
    typed = overlay(overlay(shipped(study), tiny_params(study)), assigned(STUDIES[study]))
    with own_root(tmp_path):
        usual = settings_from(typed)
        plans = {name: plan for name, plan in usual.stages().items() if isinstance(plan, PretrainPlan | FinetunePlan)}
        run_study(usual, until=list(plans)[-1])
        for twin in ("finetune@barlow-0", "finetune@cc-0", "finetune@has-0"):  # they differ only in their start
            plans.pop(twin, None)
        before = {name: outcome(plan) for name, plan in plans.items()}
        assert before == {name: outcome(plan) for name, plan in plans.items()}
        idle = set()
        for setting, other in variations(typed):
            key = setting.rpartition(".")[2]
            if key in ELSEWHERE or setting == "pretrain.start" or (key == "precision" and not autocast_dtype(CPU)):
                continue
            changed = other.stages()
            for name, plan in plans.items():
                if (
                    type(changed[name]) is type(plan)
                    and changed[name] != plan
                    and outcome(changed[name]) == before[name]
                ):
                    idle.add((setting, plan.arm))
    assert idle == (NO_EFFECT if study == "few-labels" else set())
