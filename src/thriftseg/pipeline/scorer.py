"""Scores a trained model on val and test, as `predict` would use it: on images and masks at their own size."""

import io
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from thriftseg.data.bit_depth import to_eight_bits
from thriftseg.data.catalog import Pixels
from thriftseg.data.images import upright_values
from thriftseg.data.index import LABELLED_INDEX, ORIGINAL_FILES, PIXELS, LabelledIndex
from thriftseg.data.overlay import overlay
from thriftseg.data.packs import Pack
from thriftseg.data.resize import centre_square, resize_image, resize_labels
from thriftseg.formats.card import Scale
from thriftseg.formats.labels import palette
from thriftseg.formats.scores import MODEL_FOLDER, PREDICTIONS_FOLDER, SplitCounts, pixel_counts
from thriftseg.formats.splits import Split
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.conversion import accelerate
from thriftseg.models.feature_cache import CachedFoundation
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.storage import load_model
from thriftseg.runtime.console import Progress
from thriftseg.runtime.hardware import default_device, describe
from thriftseg.studies.plans import FinetunePlan
from thriftseg.training.ranks import Ranks

SHOWN_IMAGES = 8
SHOWN_SIDE = 224
TIMED_IMAGES, TIMED_SECONDS = 7, 2
VALIDATION_PICTURES = "pictures"
_speeds: dict[object, tuple[float, str]] = {}
"""Models that differ only in their weights are timed once."""


class Scorer:
    def __init__(self, training: FinetunePlan) -> None:
        self._model = training.out / MODEL_FOLDER
        self.card, self.network = load_model(self._model)
        self.index, self.device = LabelledIndex.read(LABELLED_INDEX), default_device()
        self.parameters = sum(parameter.numel() for parameter in self.network.parameters())
        self._name, network = f"{training.arm}, seed {training.seed}", self.network
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if training.method.cached_views and isinstance(network, Foundation):
            network = CachedFoundation(network, self.card.architecture.bands, self.device)
        elif isinstance(network, Foundation) and self.device.type == "cpu":
            accelerate(network, self.card.architecture.bands)  # for other networks, converting costs what it saves
        self.segmenter = Segmenter(self.card, network, self.device)

    def count(
        self, split: Split, variant: str = "plain", pictures: Path | None = None, most: int | None = None
    ) -> SplitCounts:
        samples, classes, crf = self.index.held_out(split, most), len(self.card.classes), variant == "crf"
        shown = set(np.linspace(0, len(samples) - 1, SHOWN_IMAGES).round().astype(int).tolist())
        counts, columns = [], []
        with Progress(f"Scoring {self._name}, on {split}" + " with the CRF" * crf, len(samples)) as progress:
            for number, prediction in enumerate(self.segmenter.predict_many(self.images(samples.numbers), crf=crf)):
                sample = samples[number, 0]
                counts.append(pixel_counts(sample["mask"], prediction, classes).tolist())
                if pictures and number in shown and split == "test":
                    _save(self._small(prediction), pictures / PREDICTIONS_FOLDER / variant / f"{number}.png")
                elif pictures and number in shown:
                    columns.append(self._column(sample["image"], sample["mask"], prediction))
                progress.advance()
        if pictures and columns:
            _save(Image.fromarray(np.hstack(columns)), pictures / VALIDATION_PICTURES / f"validation-{variant}.png")
        images = [self.index.images[number] for number in samples.numbers]
        names, groups = [image.name for image in images], [image.group for image in images]
        return SplitCounts(names=names, counts=counts, groups=groups, sparse=self.index.is_sparse(split))

    def speed(self) -> tuple[float, str]:
        """The median seconds for a few test images, one at a time as `predict` runs them; and on what."""
        if (kind := (self.card.architecture, self.card.scale, self.index.split_hash)) not in _speeds:
            segmenter, times = Segmenter.load(self._model), []
            for number, image in enumerate(self.images(self.index.numbers("test")[:TIMED_IMAGES])):
                if not number:
                    segmenter.predict(image)  # which compiles
                started = time.perf_counter()
                segmenter.predict(image)
                times.append(time.perf_counter() - started)
                if sum(times) > TIMED_SECONDS:
                    break
            _speeds[kind] = float(np.median(times)), describe(self.device, segmenter.runtime)
        return _speeds[kind]

    def cache_features(self, numbers: Sequence[int]) -> None:
        for image in self.images(numbers):
            self.segmenter.predict(image)

    def images(self, numbers: Sequence[int]) -> Iterator[Pixels]:
        files, stored = Pack(ORIGINAL_FILES), Pack(PIXELS)
        for number in numbers:
            if not files[number].size:
                yield stored[number]
                continue
            with Image.open(io.BytesIO(files[number].data)) as original:
                pixels = to_eight_bits(upright_values(original), self.index.value_ranges)
            yield pixels

    def _small(self, prediction: Pixels) -> Image.Image:
        size = Scale(short_side=min(SHOWN_SIDE, *prediction.shape)).size_for(*prediction.shape)
        picture = Image.fromarray(resize_labels(prediction, *size))
        picture.putpalette(palette(self.card.classes))
        return picture

    def _column(self, image: Pixels, *masks: Pixels) -> Pixels:
        square = resize_image(centre_square(image), SHOWN_SIDE, SHOWN_SIDE)
        labels = (resize_labels(centre_square(mask), SHOWN_SIDE, SHOWN_SIDE) for mask in masks)
        return np.vstack([square, *(overlay(square, mask, self.card.classes) for mask in labels)])


def share_features(trainings: list[FinetunePlan], splits: Sequence[Split], ranks: Ranks) -> None:
    """Or every rank would compute the same frozen features, each for its own models."""
    frozen = {(plan.start, plan.scale): plan for plan in trainings if plan.method.cached_views and ranks.count > 1}
    for scorer in map(Scorer, frozen.values()):
        scorer.cache_features(ranks.own([number for split in splits for number in scorer.index.numbers(split)]))
    ranks.gather(None)


def _save(picture: Image.Image, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    picture.save(file)
