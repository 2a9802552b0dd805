"""What a study will cost on the user's data, and which of the few-labels study's arms fit the user's time."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import torch

from thriftseg.data.packing import pool_sizes
from thriftseg.data.splitting.splits import Splits
from thriftseg.formats.splits import SPLITS
from thriftseg.pipeline.estimate import DataSize, Estimate, estimate
from thriftseg.settings.parsing import overlay
from thriftseg.studies.few_labels import FewLabelsStudy
from thriftseg.studies.params import settings_from
from thriftseg.studies.study import Study

Typed = dict[str, Any]
FEW_LABELS = 100
MINUTES, MINUTES_WITH_MORE_LABELS = 10, 20
BYTES_A_MINUTE = 600e6
"""A short study should not fill a disk with features."""
MOST_TEXTURES = 8
"""With more classes, early features cost more by overfitting than they give."""
SMALL, BASE = "vit_small_patch14_dinov2", "vit_base_patch14_dinov2"
POOL_IMAGES = 100, 300, 1000


def cost_of(study: Study, splits: Splits, classes: int) -> Estimate:
    train, val, test = ([(item.height, item.width) for item in splits.scored(split)] for split in SPLITS)
    pool = [pool_sizes(item, study.data)[1] for item in chain(*splits.pool.values())]
    size = DataSize(train, val, test, pool, len(splits.pool["train"]), classes, len(splits.folds))
    return estimate(study.stages(), size, torch.get_num_threads())


def within_time(chosen: Typed, asked: Typed, splits: Splits, classes: int, minutes: float | None, disk: int) -> Typed:
    """Starts from two arms, and makes each addition that still fits, the most promising first. `asked` always wins."""
    study = settings_from(chosen, "--set")
    if not isinstance(study, FewLabelsStudy) or study.profile != "quick":
        return chosen
    if study.finetune.dinov2.runs == "none" or not study.finetune.dinov2.frozen:
        return chosen
    train = splits.labelled["train"]
    few = len(train) <= FEW_LABELS
    minutes = minutes or (MINUTES if few else MINUTES_WITH_MORE_LABELS)
    seconds, disk = 60 * minutes, min(disk, round(BYTES_A_MINUTE * minutes))
    decoder = "blend" if all(item.sparse for item in train) else "texture" if classes <= MOST_TEXTURES else "detail"
    dinov2 = {"decoder": decoder, "crf": any(item.sparse for item in train)} | (
        {"steps": 300, "batch_size": 8} if few else {}
    )
    unet = {} if "unet" in asked.get("finetune", {}) else {"runs": "none"}
    least = {"seeds": [0], "budgets": [100], "dinov2": dinov2, "unet": unet}
    chosen = overlay(
        overlay(chosen, {"finetune": least, "arms": {"linear": {"decoder": "linear", "steps": 250, "crf": False}}}),
        asked,
    )
    for choices in _additions(study, sum(map(len, splits.pool.values())), few):
        for addition in choices:
            larger = overlay(overlay(chosen, _on_strongest_arm(addition, chosen)), asked)
            cost = cost_of(settings_from(larger, "--set"), splits, classes)
            if cost.total_seconds <= seconds and cost.kept_bytes <= disk:
                chosen = larger
                break
    return chosen


def _additions(study: FewLabelsStudy, pool: int, few: bool) -> Iterator[list[Typed]]:
    """Each is a list of choices, of which the first that fits is taken."""
    may_download = study.finetune.dinov2.encoder == SMALL and "dinov2" not in study.weights.files
    encoders: list[Typed] = [{"encoder": BASE}] * may_download + [{"network": "foundation"}]
    taught = {"method": "self_training", "pool_images": POOL_IMAGES[0]}
    if pool:
        yield [{"arms": {"self-training": taught}}]
    if may_download:
        base = {"base": encoders[0]}
        yield [{"arms": base | {"self-training": taught | encoders[0]}}] * bool(pool) + [{"arms": base}]
    other_scale = ("coarser", 0.67) if study.data.scale else ("finer", 1.5)
    yield [{"arms": {other_scale[0]: encoder | {"magnify": other_scale[1]}}} for encoder in encoders]
    if few:
        yield [{"finetune": {"dinov2": {"views": 4}}}]
    if pool > POOL_IMAGES[0]:
        yield [{"arms": {"self-training": taught | {"pool_images": images}}} for images in POOL_IMAGES[:0:-1]]
    yield [{"finetune": {"budgets": each}} for each in ([25, 50, 100], [25, 100])]
    yield [{"finetune": {"seeds": seeds}} for seeds in ([0, 1, 2], [0, 1])]
    yield [{"finetune": {"unet": {"runs": "full", "steps": 3000}}}]


def _on_strongest_arm(addition: Typed, chosen: Typed) -> Typed:
    """Budgets go to the likely winner, whose curve is the one that matters."""
    strongest = next((name for name in ("self-training", "base") if name in chosen["arms"]), None)
    if not strongest or "budgets" not in addition.get("finetune", {}):
        return addition
    return overlay(addition, {"finetune": {"dinov2": {"runs": "full"}}, "arms": {strongest: {"runs": "all"}}})
