"""`thriftseg evaluate`: score a saved model on labelled data."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thriftseg.data.catalog import Pixels
from thriftseg.data.checking.survey import Survey
from thriftseg.data.images import read_image
from thriftseg.data.sources.detect import read_catalog
from thriftseg.data.sources.mask_classes import is_made_up
from thriftseg.errors import ThriftsegError
from thriftseg.formats.labels import VOID, LabelClass
from thriftseg.formats.scores import class_iou, mean_iou, measure_key, measure_name, pixel_counts
from thriftseg.formats.splits import Split
from thriftseg.inference.held_out import choose_images
from thriftseg.inference.segmenter import Segmenter
from thriftseg.runtime.console import Progress, say
from thriftseg.runtime.phrases import fold, some_of
from thriftseg.runtime.threads import overlapped
from thriftseg.settings.data import DataSettings

ROWS_AT_ONCE = 512


def evaluate(
    model: Path, data: Path, settings: DataSettings, *, split: Split | None, flip: bool, crf: bool, as_json: bool
) -> int:
    """Without a `split`: the test images if the data names any, or else all that the model has not learnt from."""
    segmenter = Segmenter.load(model)
    classes = segmenter.card.classes
    found, split, notes = choose_images(read_catalog(data, settings), settings, split, segmenter.card.images)
    for problem in found.problems:
        say(f"{problem.file}: {problem.message}")
    counts = image_counts(segmenter, found, data, flip=flip, crf=crf).sum(0)

    ious = [None if np.isnan(iou) else float(iou) for iou in class_iou(counts)]
    score, accuracy = float(mean_iou(counts)), float(counts[0].sum() / max(counts[1].sum(), 1))
    names = [item.sample.name for item in found.items]
    if sparse := found.items[0].sparse:
        notes.append("The labels are scribbles or clicks. Their score is no mIoU, which needs full masks.")
    if as_json:
        by_class = [{"name": c.name, "iou": None if sparse else iou} for c, iou in zip(classes, ious, strict=True)]
        result = {"miou": None, measure_key(sparse): score, "pixel_accuracy": accuracy, "classes": by_class}
        print(json.dumps(result | {"split": split or "all", "images": names, "notes": notes}, indent=1))
        return 0
    print(f"Scored {len(names)} {split or 'labelled'} images of {data}: {some_of(names)}", *notes, "", sep="\n")
    width = max(len(label.name) for label in classes)
    for label, iou in zip(classes, ious, strict=True):
        print(f"{label.name:{width}}  {'left out: in neither truth nor prediction' if iou is None else f'{iou:.4f}'}")
    print(f"\n{measure_name(sparse)} {score:.4f}, pixel accuracy {accuracy:.4f}")
    return 0


def _renumbering(found: Survey, classes: Sequence[LabelClass], data: Path) -> Pixels:
    """The model's number for each of the data's, by name, or by colour if either has no names.

    Case counts only where it tells the model's classes apart.
    """
    numbers = np.full(256, VOID, np.uint8)
    unmatched = []
    for number, (label, pixels) in enumerate(zip(found.catalog.classes, found.class_pixels, strict=True)):
        matches = [index for index, own in enumerate(classes) if own.name == label.name] or [
            index for index, own in enumerate(classes) if fold(own.name.strip()) == fold(label.name.strip())
        ]
        if not matches and not (found.catalog.has_class_names and _has_names(classes)):
            matches = [index for index, own in enumerate(classes) if own.colour == label.colour]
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


def _has_names(classes: Sequence[LabelClass]) -> bool:
    return not all(is_made_up(label) for label in classes)


def image_counts(segmenter: Segmenter, found: Survey, data: Path, *, flip: bool, crf: bool) -> NDArray[np.int64]:
    """(images, 3, the model's classes)"""
    classes, numbers = len(segmenter.card.classes), _renumbering(found, segmenter.card.classes, data)
    counts = np.zeros((len(found.items), 3, classes), np.int64)
    read = partial(read_image, ranges=segmenter.card.value_ranges, bands=segmenter.card.bands)
    images = overlapped((item.height * item.width, partial(read, item.sample.image)) for item in found.items)
    with Progress("Scoring", len(found.items)) as progress:
        predictions = segmenter.predict_many(images, flip=flip, crf=crf)
        for item, prediction, own in zip(found.items, predictions, counts, strict=True):
            assert item.sample.mask
            truth = item.sample.mask()
            for top in range(0, item.height, ROWS_AT_ONCE):  # counting takes ten bytes a pixel
                rows = slice(top, top + ROWS_AT_ONCE)
                own += pixel_counts(numbers[truth[rows]], prediction[rows], classes)
            progress.advance()
    return counts
