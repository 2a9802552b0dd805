"""Scores a trained model on val and test, as `predict` would use it: on images and masks at their own size."""

import io
import math
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np
from PIL import Image

from thriftseg import workspace
from thriftseg.console import Progress
from thriftseg.data.bit_depth import to_eight_bits
from thriftseg.data.catalog import Pixels, Split
from thriftseg.data.images import upright_values
from thriftseg.data.overlay import overlay
from thriftseg.data.packs import LABEL_SET_FILE, LabelSet, Pack
from thriftseg.data.resize import centre_square, resize_image, resize_labels
from thriftseg.files import text_hash
from thriftseg.inference.segmenter import Segmenter
from thriftseg.labels import palette
from thriftseg.models.card import Scale
from thriftseg.plan.stages import FinetunePlan
from thriftseg.scores import PREDICTIONS_FOLDER, SCORES_FOLDER, Score, SplitCounts, class_iou, measure_key, pixel_counts
from thriftseg.tracking.journal import Journal

SHOWN_IMAGES = 8
SHOWN_SIDE = 224
TIMED_IMAGES, TIMED_SECONDS = 7, 2
SCORED: tuple[Split, ...] = ("val", "test")


class Scorer:
    def __init__(
        self, plan: FinetunePlan, factors: dict[str, str | int], segmenter: Segmenter, journal: Journal
    ) -> None:
        self._plan, self._factors, self._segmenter, self._journal = plan, factors, segmenter, journal
        self._classes = segmenter.card.classes
        self._images = {split: Pack(workspace.PACKS / "images" / split) for split in SCORED}
        self._files = {split: Pack(workspace.PACKS / "images" / f"{split}-files") for split in SCORED}
        self._labels = LabelSet.read(workspace.PACKS / "masks" / LABEL_SET_FILE)
        self._masks = {split: Pack(workspace.PACKS / "masks" / split) for split in SCORED}

    def score(self) -> Score:
        """Writes a record for each way of using the model, and returns the one without post-processing."""
        plain = self._score(crf=False)
        if self._plan.postprocess:
            self._score(crf=True)
        return plain

    def _score(self, crf: bool) -> Score:
        plan, variant = self._plan, "crf" if crf else "plain"
        val, test = (self._count(split, variant) for split in SCORED)
        score = Score(
            arm=plan.arm + "+crf" * crf,
            factors=self._factors | ({"postprocessing": "crf" if crf else "none"} if plan.postprocess else {}),
            seed=plan.seed,
            budget=plan.budget or 100,
            test_set=self._labels.test_set,
            split_hash=text_hash([pack.index.digest for pack in (*self._images.values(), *self._masks.values())]),
            classes=[label.name for label in self._classes],
            val=val,
            test=test,
        )
        score.write(plan.out / SCORES_FOLDER / f"{variant}.json", indent=None)
        suffix = "_crf" * crf
        by_class = zip(score.classes, class_iou(test.array().sum(0)).tolist(), strict=True)
        self._journal.tags({"test_set": score.test_set})
        for split, counts in zip(SCORED, (val, test), strict=True):
            self._journal.metrics({f"{measure_key(counts.sparse)}{suffix}/{split}": counts.miou()})
        if not test.sparse:
            self._journal.metrics({f"test_iou{suffix}/{name}": iou for name, iou in by_class if math.isfinite(iou)})
        return score

    def _count(self, split: Split, variant: str) -> SplitCounts:
        masks = self._masks[split]
        shown = set(np.linspace(0, len(masks) - 1, SHOWN_IMAGES).round().astype(int).tolist())
        counts, columns = [], []
        with Progress(f"Scoring {split}" + " with the CRF" * (variant == "crf"), len(masks)) as progress:
            for number, prediction in enumerate(self._segmenter.predict_many(self._items(split), crf=variant == "crf")):
                counts.append(pixel_counts(masks[number], prediction, len(self._classes)).tolist())
                if number in shown and split == "test":
                    self._keep_for_report(prediction, f"{variant}/{number}.png")
                elif number in shown:
                    columns.append(self._column(self._images[split][number], masks[number], prediction))
                progress.advance()
        if columns:
            self._journal.picture(np.hstack(columns), f"validation-{variant}.png")
        groups, sparse = self._labels.groups[split], self._labels.sparse[split]
        return SplitCounts(names=masks.index.names, counts=counts, groups=groups, sparse=sparse)

    def seconds_per_image(self, segmenter: Segmenter) -> float:
        """The median over a few test images, one at a time."""
        times: list[float] = []
        for item in islice(self._items("test"), TIMED_IMAGES):
            started = time.perf_counter()
            next(segmenter.predict_many([item]))
            times.append(time.perf_counter() - started)
            if sum(times) > TIMED_SECONDS:
                break
        return float(np.median(times))

    def _items(self, split: Split) -> Iterator[Pixels]:
        for number, (length,) in enumerate(self._files[split].index.shapes):
            if not length:
                yield self._images[split][number]
                continue
            with Image.open(io.BytesIO(self._files[split][number].data)) as original:
                pixels = to_eight_bits(upright_values(original), self._labels.value_ranges)
            yield pixels

    def _keep_for_report(self, prediction: Pixels, name: str) -> None:
        size = Scale(short_side=min(SHOWN_SIDE, *prediction.shape)).size_for(*prediction.shape)
        picture = Image.fromarray(resize_labels(prediction, *size))
        picture.putpalette(palette(self._classes))
        file = self._plan.out / PREDICTIONS_FOLDER / name
        file.parent.mkdir(parents=True, exist_ok=True)
        picture.save(file)

    def _column(self, image: Pixels, *masks: Pixels) -> Pixels:
        square = resize_image(centre_square(image), SHOWN_SIDE, SHOWN_SIDE)
        labels = (resize_labels(centre_square(mask), SHOWN_SIDE, SHOWN_SIDE) for mask in masks)
        return np.vstack([square, *(overlay(square, mask, self._classes) for mask in labels)])
