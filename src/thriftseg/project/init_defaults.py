"""The settings that `init` changes from a profile's, which were chosen for PASCAL VOC."""

import math
from typing import Any

import numpy as np

from thriftseg.data.checking.survey import Survey
from thriftseg.data.splitting.splits import Splits
from thriftseg.settings.parsing import overlay
from thriftseg.settings.recipes import Schedule
from thriftseg.studies.outlook import hopeless_arms
from thriftseg.studies.pretraining import PretrainingStudy
from thriftseg.studies.scribbles import ScribblesStudy
from thriftseg.studies.study import Study

LARGEST_WHOLE_SIDE = 384
"""Where the masks' detail needs a longer short side than this, models train on crops instead of whole images."""
# How many training images the profiles' numbers of epochs are meant for.
PROFILE_POOL = {"demo": 326, "quick": 3211, "paper": 21243}
PROFILE_LABELLED = {"demo": 15, "quick": 209, "paper": 1358}
SEEDS = 5
MEASURED_ENCODERS = "resnet18", "resnet50", "dinov2"
"""The paper's others have never been run from their real files, and three are for non-commercial use only."""


def init_defaults(study: Study, found: Survey, splits: Splits) -> dict[str, Any]:
    scale = found.suggested_scale()
    short_side = np.median([min(item.height, item.width) for item in found.labelled])
    chosen: dict[str, Any] = {"data": {"scale": scale if scale * short_side > LARGEST_WHOLE_SIDE else "whole"}}
    chosen["data"] |= {name: each if each[1:] else each[0] for name, each in found.catalog.patterns.items()}
    if all(item.georeferenced for item in found.labelled):
        chosen["data"]["overhead"] = True
    labelled = len(splits.labelled["train"])
    if isinstance(study, ScribblesStudy):  # the published subset and scribbles are VOC's
        chosen["data"] |= {"weak_labels": "scribbles", "train_images": "all"}
        chosen["encoders"] = [name for name in study.encoders if name in MEASURED_ENCODERS]
    if isinstance(study, PretrainingStudy | ScribblesStudy):
        chosen["finetune"] = _same_steps(study.finetune, PROFILE_LABELLED[study.profile], labelled)
    if isinstance(study, PretrainingStudy):
        pool = len(splits.pool["train"]) or labelled
        chosen["pretrain"] = {
            name: _same_steps(getattr(study.pretrain, name), PROFILE_POOL[study.profile], pool)
            for name in ("reconstruction", "barlow")
        }
        chosen["pretrain"] |= {"distill": {"enabled": True}}
        hopeless = hopeless_arms(study.stages(), len(found.catalog.classes), PROFILE_LABELLED[study.profile])
        if study.profile == "quick" and not hopeless:
            chosen = overlay(chosen, _ranking_on_a_cpu(labelled, pool, whole=chosen["data"]["scale"] == "whole"))
    return chosen


def _ranking_on_a_cpu(labelled: int, pool: int, *, whole: bool) -> dict[str, Any]:
    """A CPU's time buys more as many steps of a small network than as few of a large one.

    Each pre-training gets about the same time. With three seeds, Student's t would hide the gains that are usual.
    """

    def schedule(steps: int, batch_size: int, images: int, **others: object) -> dict[str, object]:
        return {"epochs": math.ceil(steps / max(1, images // batch_size)), "batch_size": batch_size, **others}

    pretrain = {
        "corruption": "all",
        "repeats": SEEDS,
        "reconstruction": schedule(700, 16, pool, size=64, learning_rate=0.002, validations=4),
        "barlow": schedule(600, 48, pool, size=64, learning_rate=6, validations=4, projector=[512, 256]),
        "distill": {"steps": 600, "size": 64, "teacher_side": 168, "encoder_rate": 0.001, "validations": 4},
    }
    finetune = schedule(300, 12, labelled, imagenet_encoder_rate=0.0003) | ({"size": 64} if whole else {})
    finetune |= {"seeds": list(range(SEEDS)), "budgets": [25, 50]}
    data = {"pool_side": 96} if whole else {}
    return {"encoder": "test_resnet", "skip": [], "data": data, "pretrain": pretrain, "finetune": finetune}


def _same_steps(schedule: Schedule, meant_for: int, images: int) -> dict[str, int]:
    return {"epochs": math.ceil(schedule.total_steps(meant_for) / schedule.steps_per_epoch(images))}
