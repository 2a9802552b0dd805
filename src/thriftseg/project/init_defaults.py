"""The settings that `init` changes from a profile's, which were chosen for PASCAL VOC."""

import math
from typing import Any

import numpy as np

from thriftseg.data.checking.survey import Survey
from thriftseg.data.splitting.splits import Splits
from thriftseg.settings.recipes import Schedule
from thriftseg.studies.outlook import hopeless_arms
from thriftseg.studies.pretraining import PretrainingStudy
from thriftseg.studies.scribbles import ScribblesStudy
from thriftseg.studies.study import Study

LARGEST_WHOLE_SIDE = 384
"""Where the masks' detail needs a longer short side than this, models train on crops instead of whole images."""
# How many training images the profiles' numbers of epochs are meant for.
PROFILE_POOL = {"demo": 300, "quick": 3211, "paper": 21243}
PROFILE_LABELLED = {"demo": 48, "quick": 209, "paper": 1358}
MEASURED_ENCODERS = "resnet18", "resnet50"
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
        if not hopeless_arms(study.stages(), len(found.catalog.classes), PROFILE_LABELLED[study.profile]):
            chosen["skip"], chosen["pretrain"]["corruption"] = [], "all"
    return chosen


def _same_steps(schedule: Schedule, meant_for: int, images: int) -> dict[str, int]:
    return {"epochs": math.ceil(schedule.total_steps(meant_for) / schedule.steps_per_epoch(images))}
