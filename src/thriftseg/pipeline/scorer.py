"""Scores a trained model on val and test, as `predict` would use it: on images and masks at their own size."""

import copy
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from thriftseg.data.bit_depth import to_eight_bits
from thriftseg.data.catalog import Pixels
from thriftseg.data.images import read_stored
from thriftseg.data.index import LABELLED_INDEX, ORIGINAL_FILES, PIXELS, LabelledIndex
from thriftseg.data.packs import Pack
from thriftseg.formats.card import ENCODER_FILE, WEIGHTS_FILE
from thriftseg.formats.scores import MODEL_FOLDER, SplitCounts, fold_file, pixel_counts
from thriftseg.formats.splits import Split
from thriftseg.inference.segmenter import Segmenter
from thriftseg.models.conversion import accelerate
from thriftseg.models.feature_cache import CachedFoundation, Caching, FeatureCache
from thriftseg.models.networks.foundation import Foundation
from thriftseg.models.storage import load_learnt, load_model
from thriftseg.pipeline.pictures import save_predictions, save_validation_sheet, shrunk
from thriftseg.runtime.console import Progress
from thriftseg.runtime.files import file_hash
from thriftseg.runtime.hardware import default_device, describe
from thriftseg.studies.plans import FinetunePlan
from thriftseg.training.ranks import Ranks

TIMED_IMAGES, TIMED_SECONDS = 7, 2
_speeds: dict[object, tuple[float, str]] = {}
"""Models that differ only in their weights are timed once."""
_caches: dict[object, FeatureCache] = {}
KEPT_CACHES = 2
"""Most models share a frozen encoder with others, and compiling one takes seconds."""


class Scorer:
    def __init__(self, training: FinetunePlan) -> None:
        self._model = training.out / MODEL_FOLDER
        self.card, self.network = load_model(self._model)
        self.index, self.device = LabelledIndex.read(LABELLED_INDEX), default_device()
        self.parameters = sum(parameter.numel() for parameter in self.network.parameters())
        self._name, network = f"{training.arm}, seed {training.seed}", self.network
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if training.method.cached_views and isinstance(network, Foundation):
            network = CachedFoundation(network, self._feature_cache(network))
        elif isinstance(network, Foundation) and self.device.type == "cpu" and not self.index.folds:
            accelerate(network, self.card.architecture.bands)  # for other networks, converting costs what it saves
        self.segmenter = Segmenter(self.card, network, self.device)

    def _feature_cache(self, network: Foundation) -> FeatureCache:
        key = self.card.architecture.encoder, tuple(network.encoder.picks), file_hash(self._model / ENCODER_FILE)
        bands = self.card.architecture.bands
        _caches[key] = _caches.pop(key) if key in _caches else FeatureCache(network, bands, self.device)
        for old in list(_caches)[:-KEPT_CACHES]:
            del _caches[old]
        return _caches[key]

    def count(self, split: Split, variant: str = "plain", pictures: Path | None = None) -> SplitCounts:
        """With folds, each image is predicted by the model that it did not teach, whichever the split."""
        samples, classes = self.index.held_out(split), len(self.card.classes)
        counts, small = [], []
        with Progress(f"Scoring {self._name}" + " with the CRF" * (variant == "crf"), len(samples)) as progress:
            for number, prediction in enumerate(self._predictions(split, variant == "crf")):
                counts.append(pixel_counts(samples[number, 0]["mask"], prediction, classes).tolist())
                small += [shrunk(prediction)] if pictures else []
                progress.advance()
        if pictures and (split == "val" or self.index.folds):
            save_validation_sheet(samples, small, self.card.classes, pictures, variant)
        if pictures and (split == "test" or self.index.folds):
            save_predictions(np.array(counts), small, self.card.classes, pictures, variant)
        images = [self.index.images[number] for number in samples.numbers]
        names, groups = [image.name for image in images], [image.group for image in images]
        return SplitCounts(names=names, counts=counts, groups=groups, sparse=self.index.is_sparse(split))

    def _predictions(self, split: Split, crf: bool) -> Iterator[Pixels]:
        for number, fold in enumerate(self.index.folds):
            load_learnt(self.network, fold_file(self._model.parent, number))
            yield from self.segmenter.predict_many(self.images(fold.held_out), crf=crf)
        if self.index.folds:
            load_learnt(self.network, self._model / WEIGHTS_FILE)
        else:
            yield from self.segmenter.predict_many(self.images(self.index.numbers(split)), crf=crf)

    def speed(self) -> tuple[float, str]:
        """The median seconds for a few test images, one at a time as `predict` runs them; and on what."""
        if (kind := (self.card.architecture, self.card.scale, self.index.split_hash)) not in _speeds:
            segmenter, times = self._uncached(), []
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

    def _uncached(self) -> Segmenter:
        if not isinstance(cached := self.segmenter.network, CachedFoundation):
            return Segmenter.load(self._model)
        network = copy.deepcopy(self.network, {id(self.network.encoder): cached.cache.encoder})
        segmenter = Segmenter(self.card, network, self.device)
        segmenter.runtime += " in OpenVINO" * cached.cache.in_openvino
        return segmenter

    def cache_features(self, numbers: Sequence[int]) -> None:
        if isinstance(cached := self.segmenter.network, CachedFoundation):
            segmenter = Segmenter(self.card, Caching(cached.network, cached.cache), self.device)
            for image in self.images(numbers):
                segmenter.predict(image)

    def images(self, numbers: Sequence[int]) -> Iterator[Pixels]:
        files, stored = Pack(ORIGINAL_FILES), Pack(PIXELS)
        for number in numbers:
            if (file := files[number]).ndim > 1 or not file.size:
                yield file if file.size else stored[number]
            else:
                original = read_stored("a packed image", file.tobytes())
                yield to_eight_bits(original.chosen(self.index.bands), self.index.value_ranges, original.nodata)


def share_features(trainings: list[FinetunePlan], splits: Sequence[Split], ranks: Ranks) -> None:
    """Or every rank would compute the same frozen features, each for its own models."""
    frozen = {
        (plan.architecture.encoder, plan.scale): plan
        for plan in trainings
        if plan.method.cached_views and ranks.count > 1
    }
    for scorer in map(Scorer, frozen.values()):
        scorer.cache_features(ranks.own(sorted({number for split in splits for number in scorer.index.numbers(split)})))
    ranks.gather(None)
