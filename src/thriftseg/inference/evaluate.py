"""`thriftseg evaluate`: score a saved model on labelled data."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.console import Progress, say
from thriftseg.data.catalog import SPLITS, Catalog, Pixels, Sample, Split
from thriftseg.data.checking.survey import Survey, survey
from thriftseg.data.images import read_image
from thriftseg.data.sources.detect import read_catalog
from thriftseg.data.sources.names import fold
from thriftseg.errors import ThriftsegError
from thriftseg.inference.overlap import overlapped
from thriftseg.inference.segmenter import Segmenter
from thriftseg.labels import VOID, LabelClass
from thriftseg.phrases import some_of
from thriftseg.plan.data_settings import DataSettings
from thriftseg.scores import class_iou, mean_iou, pixel_counts

ROWS_AT_ONCE = 512


def evaluate(
    model: Path, data: Path, settings: DataSettings, *, split: Split | None, flip: bool, crf: bool, as_json: bool
) -> int:
    """Without a `split`: the test images if the data names any, or else all that have a mask."""
    segmenter = Segmenter.load(model)
    classes = segmenter.card.classes
    catalog = read_catalog(data, settings)
    split, samples = _select(catalog, split, data)
    found = survey(replace(catalog, samples=samples), settings)
    found.require_usable()
    for problem in found.problems:
        say(f"{problem.file}: {problem.message}")
    counts = _count(segmenter, found, _renumbering(found, classes, data), flip=flip, crf=crf)

    ious = [None if np.isnan(iou) else float(iou) for iou in class_iou(counts)]
    miou, accuracy = float(mean_iou(counts)), float(counts[0].sum() / counts[1].sum())
    names = [item.sample.name for item in found.items]
    notes = list(catalog.notes)
    if split != "test":
        notes.append("If the model was trained or chosen on any of these images, the score is too high.")
    if as_json:
        by_class = [{"name": label.name, "iou": iou} for label, iou in zip(classes, ious, strict=True)]
        result = {"miou": miou, "pixel_accuracy": accuracy, "classes": by_class, "split": split or "all"}
        print(json.dumps(result | {"images": names, "notes": notes}, indent=1))
        return 0
    which = f"the {len(names)} {split} images" if split else f"all {len(names)} labelled images"
    print(f"Scored {which} of {data}: {some_of(names)}", *notes, "", sep="\n")
    width = max(len(label.name) for label in classes)
    for label, iou in zip(classes, ious, strict=True):
        print(f"{label.name:{width}}  {'left out: in neither truth nor prediction' if iou is None else f'{iou:.4f}'}")
    print(f"\nmIoU {miou:.4f}, pixel accuracy {accuracy:.4f}")
    return 0


def _select(catalog: Catalog, split: Split | None, data: Path) -> tuple[Split | None, list[Sample]]:
    labelled = [sample for sample in catalog.samples if sample.mask]
    given = [name for name in SPLITS if any(sample.split == name for sample in labelled)]
    if split and split not in given:
        has = f"it has {', '.join(given)}" if given else "it names no splits"
        raise ThriftsegError(f"{data}: has no {split} split ({has}); leave out --split to score what it has")
    split = split or ("test" if "test" in given else None)
    # An image that is listed in two splits counts once.
    return split, list({sample.name: sample for sample in labelled if split in (None, sample.split)}.values())


def _renumbering(found: Survey, classes: Sequence[LabelClass], data: Path) -> Pixels:
    """The model's number for each of the data's, by name. Case counts only where it tells the model's classes apart."""
    numbers = np.full(256, VOID, np.uint8)
    unmatched = []
    for number, (label, pixels) in enumerate(zip(found.catalog.classes, found.class_pixels, strict=True)):
        matches = [index for index, own in enumerate(classes) if own.name == label.name] or [
            index for index, own in enumerate(classes) if fold(own.name.strip()) == fold(label.name.strip())
        ]
        if len(matches) == 1:
            numbers[number] = matches[0]
        elif pixels:
            unmatched.append(label.name)
    if unmatched:
        raise ThriftsegError(
            f"{data}: its masks hold classes that match none of the model's by name: {some_of(unmatched, 10)}. "
            f"The model has {some_of([label.name for label in classes], 30)}. Give the data's classes those names."
        )
    return numbers


def _count(segmenter: Segmenter, found: Survey, numbers: Pixels, *, flip: bool, crf: bool) -> NDArray[np.int64]:
    classes = len(segmenter.card.classes)
    counts = np.zeros((3, classes), np.int64)
    images = overlapped((item.height * item.width, partial(read_image, item.sample.image)) for item in found.items)
    with Progress("Scoring", len(found.items)) as progress:
        for item, prediction in zip(found.items, segmenter.predict_many(images, flip=flip, crf=crf), strict=True):
            assert item.sample.mask
            truth = item.sample.mask()
            for top in range(0, item.height, ROWS_AT_ONCE):  # counting takes ten bytes a pixel
                rows = slice(top, top + ROWS_AT_ONCE)
                counts += pixel_counts(numbers[truth[rows]], prediction[rows], classes)
            progress.advance()
    return counts
