"""Checks the source, splits it, and packs each part."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from thriftseg.data.catalog import Problem
from thriftseg.data.checking.problems import mention, stop_on
from thriftseg.data.checking.survey import Surveyed, survey
from thriftseg.data.index import Notes
from thriftseg.data.packing import Packer
from thriftseg.data.sources.detect import read_catalog
from thriftseg.data.splitting.budgets import covering_order
from thriftseg.data.splitting.splits import assign_splits
from thriftseg.data.weak import weak_label_note, weak_label_reader
from thriftseg.errors import ThriftsegError
from thriftseg.formats.splits import SPLITS
from thriftseg.pipeline.download import provided_source
from thriftseg.pipeline.job import Job
from thriftseg.runtime import workspace
from thriftseg.runtime.console import say
from thriftseg.settings.data import DataSettings
from thriftseg.studies.plans import DownloadPlan, SplitPlan

SMALLEST_POOL = 8


def run(plan: SplitPlan, job: Job) -> None:
    data = plan.data
    catalog = read_catalog(provided_source(DownloadPlan.read(workspace.PLANS / "download.json")), data)
    surveyed = survey(catalog, data)
    surveyed.require_usable()
    picked = set(plan.picked)
    surveyed.items = [replace(item, picked=item.short_digest in picked) for item in surveyed.items]
    fixed = data.source in ("demo", "voc")  # these never gain or lose an image
    splits = assign_splits(surveyed, data, None if fixed else workspace.KEPT_SPLITS)
    stop_on(splits.problems)
    has_mask = {str(item.sample.image) for item in surveyed.labelled}
    lost = [Problem(out.file, f"left out: {out.reason}", False) for out in splits.left_out if out.file in has_mask]
    mention([*lost, *surveyed.problems, *splits.problems])

    labelled = {**splits.labelled, "train": _training_subset(splits.labelled["train"], data)}
    notes = [*surveyed.notes, *splits.notes]
    pool = splits.pool if plan.needs_pool else {split: [] for split in SPLITS}
    if plan.needs_pool and len(pool["train"]) < SMALLEST_POOL:
        everything = [item for split in SPLITS for item in pool[split]] + labelled["train"]
        pool = {"train": everything, "val": [], "test": []}
        notes.append("There are too few unlabelled images, so the training images serve as the unlabelled pool.")
    weak = None
    if data.weak_labels:
        weak = weak_label_reader(data, _weak_folder(data.weak_labels), catalog.classes)
        notes.append(weak_label_note(data))

    Packer(surveyed, data, plan.code).pack(labelled, pool, splits, weak)
    Notes(notes=notes).write(workspace.NOTES)
    for name, part in (("labelled", labelled), ("pool", pool)):
        job.log.metrics({f"{name}/{split}": len(part[split]) for split in SPLITS})
    unlabelled = sum(map(len, pool.values()))
    say(
        f"Labelled: {replace(splits, labelled=labelled).counts()}." + f" Unlabelled: {unlabelled:,}." * bool(unlabelled)
    )
    if not fixed:
        job.log.artifact(workspace.KEPT_SPLITS, workspace.KEPT_SPLITS.name)


def _training_subset(train: list[Surveyed], data: DataSettings) -> list[Surveyed]:
    if data.train_images == "all":
        return train
    if data.train_images > len(train):
        raise ThriftsegError(f"params.yaml: data.train_images is {data.train_images}, but there are only {len(train)}")
    order = covering_order(np.array([item.class_pixels for item in train]), data.seed)
    return [train[number] for number in sorted(order[: data.train_images])]


def _weak_folder(weak_labels: str) -> Path | None:
    if weak_labels in ("scribbles", "clicks"):
        return None
    return workspace.resolve(workspace.UNPACKED if weak_labels == "scribblesup" else weak_labels)
